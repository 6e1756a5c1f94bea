# What docker-compose.yml extends with URC2_HARDWARE=gpu in .env. See docs/deploying.md for what the host needs.
services:
  tasks:
    image: urc2-tasks:cuda
    build:
      context: .
      target: tasks-cuda
      args: [URC2_BASE_IMAGE, "CUDA=${URC2_CUDA:-}"]
    command: [python, -m, urc2_tasks.models.device]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  scheduler:
    environment:
      AIRFLOW__URC2__IMAGE: urc2-tasks:cuda
      AIRFLOW__URC2__GPUS: "1"
    # If the GPU does not suit the image, Airflow still starts, and each job's log says why it cannot run.
    depends_on:
      tasks: {condition: service_completed_successfully, required: false}
