# The team set-up: `docker compose up`. See docs/deploying.md, above all on the Docker socket.
name: urc2

x-environment: &environment
  AIRFLOW_CONFIG: /urc2/secrets/airflow.cfg
  PGPASSFILE: /urc2/secrets/pgpass
  URC2_DATABASE_URL: postgresql://urc2@postgres:5432/urc2
  URC2_ARTIFACT_ROOT: /urc2/artifacts
  URC2_INBOX: /urc2/inbox
  URC2_GROUP: ${URC2_GROUP:-}
  HF_TOKEN: ${HF_TOKEN:-}
  URC2_LLM_API_KEY: ${URC2_LLM_API_KEY:-}
  # Those with no value come from .env or the shell, if they are set there. The scheduler passes them on to jobs.
  HF_ENDPOINT:
  HF_HUB_OFFLINE:
  HTTP_PROXY:
  HTTPS_PROXY:
  http_proxy:
  https_proxy:
  NO_PROXY: &direct api-server,localhost,127.0.0.1,${NO_PROXY:-${no_proxy:-}}
  no_proxy: *direct
  SSL_CERT_FILE: ${URC2_CA_BUNDLE:+/urc2/ca.pem}
  DOCKER_HOST: unix:///urc2/relay/docker.sock
  AIRFLOW__API__BASE_URL: http://127.0.0.1:${URC2_PORT:-8080}
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__EXECUTOR: LocalExecutor
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__PARALLELISM: "8"
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow@postgres:5432/airflow
  AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL: "15"
  AIRFLOW__URC2__LEDGER_CONN_ID: none
  AIRFLOW__URC2__RUNNER: docker
  AIRFLOW__URC2__DOCKER_NETWORK: ${COMPOSE_PROJECT_NAME}_default
  AIRFLOW__URC2__ARTIFACT_VOLUME: ${COMPOSE_PROJECT_NAME}_artifacts
  AIRFLOW__URC2__MODEL_CACHE: ${COMPOSE_PROJECT_NAME}_models
  AIRFLOW__URC2__STAGE_POOL: urc2_stages

x-image: &image
  build: {context: ., target: airflow, args: [URC2_BASE_IMAGE]}
  init: true
  security_opt: ["no-new-privileges:true"]

x-airflow: &airflow
  <<: *image
  user: &user ${URC2_UID:-1000}:${URC2_GID:-1000}
  group_add: ["${URC2_GROUP:-${URC2_GID:-1000}}"]
  environment: *environment
  restart: unless-stopped
  volumes:
    - &secrets secrets:/urc2/secrets:ro
    - &home home:/urc2/home
    - &artifacts artifacts:/urc2/artifacts
    - &inbox ./inbox:/urc2/inbox
    - &models models:/urc2/models
    - &certificates ${URC2_CA_BUNDLE:-/dev/null}:/urc2/ca.pem:ro
  depends_on:
    setup: {condition: service_completed_successfully}

x-healthcheck: &healthcheck
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 60s

services:
  # Generates every password on the first start, and hands the volumes to the user that Airflow runs as.
  prepare:
    <<: *image
    user: root
    network_mode: none
    command: [python, -m, urc2_tasks.launcher.team, prepare, /urc2, *user]
    volumes: [secrets:/urc2/secrets, superuser:/urc2/superuser, relay:/urc2/relay, *home, *artifacts, *inbox, *models]

  postgres:
    image: postgres:17
    shm_size: 1gb  # Parallel queries fail within Docker's 64 MB.
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD_FILE: /urc2/superuser/password
    ports: ["127.0.0.1:${URC2_DATABASE_PORT:-5433}:5432"]
    volumes: [database:/var/lib/postgresql/data, superuser:/urc2/superuser:ro]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, postgres]
      interval: 5s
      retries: 20
    depends_on:
      prepare: {condition: service_completed_successfully}

  # Creates or migrates both databases, and adds the pool and the first login.
  setup:
    <<: *airflow
    restart: "no"
    command: [python, -m, urc2_tasks.launcher.team, setup, /urc2]
    volumes: [*secrets, *home, *artifacts, *certificates, superuser:/urc2/superuser:ro]
    depends_on:
      postgres: {condition: service_healthy}

  # Only builds the image that the scheduler starts jobs from.
  tasks:
    extends: {file: "docker-compose.${URC2_HARDWARE:-cpu}.yml", service: tasks}
    network_mode: none
    volumes: [*models]

  # Offers the engine's socket to the scheduler's user, whatever group owns it on the host.
  relay:
    <<: *image
    user: root
    network_mode: none
    restart: unless-stopped
    command:
      - socat
      - UNIX-LISTEN:/urc2/relay/docker.sock,fork,unlink-early,mode=600,user=${URC2_UID:-1000}
      - UNIX-CONNECT:/urc2/engine.sock
    volumes: ["${URC2_DOCKER_SOCKET:-/var/run/docker.sock}:/urc2/engine.sock", relay:/urc2/relay]
    healthcheck:
      test: [CMD, test, -S, /urc2/relay/docker.sock]
      interval: 5s
    depends_on:
      prepare: {condition: service_completed_successfully}

  api-server:
    <<: *airflow
    command: [airflow, api-server, --host, 0.0.0.0, --port, "8080"]
    ports: ["127.0.0.1:${URC2_PORT:-8080}:8080"]
    healthcheck:
      <<: *healthcheck
      # With no space in it, since Podman splits an argument at each one.
      test: [CMD, python, -c, "__import__('httpx').get('http://127.0.0.1:8080/api/v2/version').raise_for_status()"]

  scheduler:
    <<: *airflow
    extends: {file: "docker-compose.${URC2_HARDWARE:-cpu}.yml", service: scheduler}
    command: [airflow, scheduler, --skip-serve-logs]
    volumes: [*secrets, *home, *artifacts, *inbox, *models, *certificates, relay:/urc2/relay]
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]
    depends_on:
      api-server: {condition: service_healthy}
      relay: {condition: service_healthy}

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  triggerer:
    <<: *airflow
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *healthcheck
      test: [CMD, airflow, jobs, check, --job-type, TriggererJob, --local]

volumes:
  artifacts:
  database:
  home:
  models:
  relay:
  secrets:
  superuser:
