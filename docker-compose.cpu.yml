# What docker-compose.yml extends by default.
services:
  tasks:
    image: urc2-tasks:cpu
    build: {context: ., target: tasks-cpu, args: [URC2_BASE_IMAGE]}
    command: [python, -c, "import torch; print('torch', torch.__version__)"]

  scheduler:
    environment:
      AIRFLOW__URC2__IMAGE: urc2-tasks:cpu
    depends_on:
      tasks: {condition: service_completed_successfully}
