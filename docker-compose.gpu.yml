# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
# The host needs the NVIDIA Container Toolkit.
services:
  tasks:
    image: urc2-tasks:cuda
    build: {target: tasks-cuda}
    command: [python, -c, "from urc2_tasks.models.device import try_device; print(try_device('cuda'))"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  scheduler:
    environment:
      AIRFLOW__URC2__IMAGE: urc2-tasks:cuda
      AIRFLOW__URC2__GPUS: "1"
