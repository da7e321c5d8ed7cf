# Airflow on Celery, PostgreSQL, Redis, S3, MLflow and the ad server. In this folder:
#   python3 make_env.py
#   docker compose up --build --detach --wait
# tests/cluster runs these commands and settings as plain processes. See docs/deployment.md.
name: dpa

x-server: &server
  restart: unless-stopped
  logging: {driver: local} # which rotates them

x-dpa: &dpa
  <<: *server
  image: dpa:local
  pull_policy: never
  init: true
  configs:
    - &settings {source: settings, target: /workspace/dpa.toml}

x-airflow: &airflow
  <<: *dpa
  configs:
    - *settings
    - {source: dag-file, target: /dags/dpa.py}
  depends_on:
    airflow-migration: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-quiet: &quiet
  AWS_EC2_METADATA_DISABLED: "true"
  DO_NOT_TRACK: "true"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: dpa
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make_env.py}

x-s3-client: &s3-client
  <<: [*quiet, *s3-keys]
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://s3:8333

x-workspace: &workspace
  DPA_MLFLOW_URL: http://localhost:5000
  DPA_STORES__FILES: s3://dpa/workspace

# Outside Airflow, credentials come from the environment.
x-dpa-environment: &dpa-environment
  <<: [*s3-client, *workspace]
  DPA_SERVING__API_KEY: ${DPA_API_KEY:?run make_env.py}
  DPA_SERVING__URL_SECRET: ${DPA_URL_SECRET:?run make_env.py}
  DPA_STORES__DATABASE: &dpa-database postgresql://dpa:${DPA_DB_PASSWORD:?run make_env.py}@postgres:5432/dpa
  DPA_STORES__REDIS: &dpa-redis redis://:${REDIS_PASSWORD:?run make_env.py}@redis:6379/0
  MLFLOW_TRACKING_URI: &dpa-mlflow http://mlflow:5000

# Inside it, they come from connections, which the API server has.
x-airflow-environment: &airflow-environment
  <<: [*quiet, *workspace]
  DPA_AWS_CONN_ID: dpa_aws
  DPA_MLFLOW_CONN_ID: dpa_mlflow
  DPA_POSTGRES_CONN_ID: dpa_postgres
  DPA_REDIS_CONN_ID: dpa_redis
  AIRFLOW_HOME: /workspace/airflow
  AIRFLOW__API__BASE_URL: http://localhost:8080
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?run make_env.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run make_env.py}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD}@redis:6379/1
  AIRFLOW__CELERY__OPERATION_TIMEOUT: "30" # on a busy machine, its own second is too short to queue a task
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "4"
  AIRFLOW__CORE__DAGS_FOLDER: /dags
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run make_env.py}
  AIRFLOW__CORE__HOSTNAME_CALLABLE: socket.gethostname
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL: "300" # the DAGs change only with the image
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${AIRFLOW_DB_PASSWORD:?run make_env.py}@postgres:5432/airflow
  AIRFLOW__LOGGING__COLORED_CONSOLE_LOG: "false"
  AIRFLOW__LOGGING__TRIGGER_LOG_SERVER_PORT: "8794"
  AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT: "8793"
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "60" # how soon a dead worker's task counts as failed
  AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "30" # training can keep every core busy

x-check: &check {interval: 30s, timeout: 60s, retries: 5, start_period: 5m}

# The image has no curl.
x-fetch: &fetch import sys, urllib.request; urllib.request.urlopen(sys.argv[1])

x-worker: &worker
  <<: *airflow
  # Tasks are forked from the worker, so with `preload` they need not each import MLflow.
  command: python -m dpa_tasks.services.preload airflow celery worker
  environment: *airflow-environment
  depends_on:
    api-server: {condition: service_healthy}
    mlflow: {condition: service_healthy}
  healthcheck:
    <<: *check
    test: celery --app airflow.providers.celery.executors.celery_executor.app inspect ping --timeout 20 --destination celery@$$HOSTNAME

services:
  postgres:
    <<: *server
    image: postgres:18.6
    command: postgres -c listen_addresses=0.0.0.0 -c port=5432 -c max_connections=200
    environment:
      PGDATA: /var/lib/postgresql/18/docker
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make_env.py}
    volumes: [postgres:/var/lib/postgresql]
    healthcheck: {<<: *check, test: pg_isready --dbname postgresql://postgres@127.0.0.1:5432}

  databases:
    image: postgres:18.6
    command: psql postgresql://postgres@postgres:5432 --file /databases.sql
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      AIRFLOW_DB_PASSWORD: ${AIRFLOW_DB_PASSWORD}
      DPA_DB_PASSWORD: ${DPA_DB_PASSWORD}
      MLFLOW_DB_PASSWORD: ${MLFLOW_DB_PASSWORD:?run make_env.py}
    user: postgres
    configs: [{source: databases, target: /databases.sql}]
    depends_on:
      postgres: {condition: service_healthy}

  redis:
    <<: *server
    image: redis:8.8.0
    command: >-
      redis-server --bind 0.0.0.0 --port 6379 --dir /data --appendonly yes --zset-max-listpack-value 256
      --requirepass ${REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: [redis:/data]
    healthcheck: {<<: *check, test: redis-cli -e -h 127.0.0.1 -p 6379 ping}

  s3:
    <<: *server
    image: chrislusf/seaweedfs:4.18
    entrypoint: weed
    # Its master, volume server and filer ask for no keys, so they listen only inside the container.
    # With the master's gRPC port left at its default, it keeps a core busy after five minutes.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false
      -master.port=9333 -master.port.grpc=9334 -master.volumeSizeLimitMB=1024
      -volume.port=9340 -volume.max=1000 -filer.port=8888
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    environment: *s3-keys
    volumes: [s3:/data]
    stop_grace_period: 30s
    healthcheck: {<<: *check, test: wget -q -O /dev/null http://127.0.0.1:8333/healthz}

  bucket:
    <<: *dpa
    build: {context: .., dockerfile: docker/Dockerfile} # for every service that has this image
    restart: "no"
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "dpa" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="dpa")
    environment: *s3-client
    depends_on:
      s3: {condition: service_healthy}

  mlflow:
    <<: *dpa
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 1 --artifacts-destination s3://dpa/mlflow
      --backend-store-uri postgresql+psycopg2://mlflow@postgres:5432/mlflow
    environment:
      <<: *s3-client
      PGPASSWORD: ${MLFLOW_DB_PASSWORD}
      MLFLOW_ENABLE_AI_GATEWAY: "false" # a proxy to other hosts
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:5000,127.0.0.1:5000
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: http://localhost:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false" # job workers that dpa never uses
    ports: [127.0.0.1:5000:5000]
    depends_on:
      bucket: {condition: service_completed_successfully}
      databases: {condition: service_completed_successfully}
    healthcheck: {<<: *check, test: [CMD, python, -c, *fetch, http://127.0.0.1:5000/health]}

  airflow-migration:
    <<: *airflow
    restart: "no"
    command: airflow db migrate
    environment: *airflow-environment
    depends_on:
      databases: {condition: service_completed_successfully}

  api-server:
    <<: *airflow
    command:
      - sh
      - -c
      - >-
        printf '{"admin": "%s"}' "$$ADMIN_PASSWORD" > /workspace/passwords.json &&
        exec airflow api-server --host 0.0.0.0 --port 8080
    environment:
      <<: *airflow-environment
      ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run make_env.py}
      AIRFLOW__API__ENABLE_SWAGGER_UI: "false" # that page loads its scripts from another host
      AIRFLOW__API__INSTANCE_NAME: dpa
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /workspace/passwords.json
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
      AIRFLOW_CONN_DPA_AWS: >-
        {"conn_type": "aws", "login": "dpa", "password": "${S3_SECRET_KEY}",
        "extra": {"endpoint_url": "http://s3:8333", "region_name": "us-east-1"}}
      AIRFLOW_CONN_DPA_MLFLOW: *dpa-mlflow
      AIRFLOW_CONN_DPA_POSTGRES: *dpa-database
      AIRFLOW_CONN_DPA_REDIS: *dpa-redis
    ports: [127.0.0.1:8080:8080]
    healthcheck: {<<: *check, test: [CMD, python, -c, *fetch, http://127.0.0.1:8080/api/v2/monitor/health]}

  scheduler:
    <<: *airflow
    command: airflow scheduler
    environment: *airflow-environment
    healthcheck: {<<: *check, test: airflow jobs check --local --job-type SchedulerJob}

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    environment: *airflow-environment
    healthcheck: {<<: *check, test: airflow jobs check --local --job-type DagProcessorJob}

  triggerer:
    <<: *airflow
    hostname: triggerer
    command: airflow triggerer
    environment: *airflow-environment
    healthcheck: {<<: *check, test: airflow jobs check --local --job-type TriggererJob}

  # A worker's volume holds only its task logs, which the API server fetches by host name, and its caches.
  worker-1: {<<: *worker, hostname: worker-1, volumes: [worker-1:/workspace]}
  worker-2: {<<: *worker, hostname: worker-2, volumes: [worker-2:/workspace]}

  ad-server:
    <<: *dpa
    command: dpa serve --host 0.0.0.0 --port 8000
    environment: *dpa-environment
    volumes: [ad-server:/workspace]
    ports: [127.0.0.1:8000:8000]
    stop_grace_period: 30s
    depends_on:
      mlflow: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck: {<<: *check, test: [CMD, python, -c, *fetch, http://127.0.0.1:8000/health]}

  # The command line: docker compose run --rm dpa status
  dpa:
    <<: *dpa
    profiles: [command-line]
    restart: "no"
    entrypoint: dpa
    environment: *dpa-environment
    depends_on:
      mlflow: {condition: service_healthy}
      redis: {condition: service_healthy}

configs:
  settings: {file: dpa.toml}
  databases: {file: databases.sql}
  dag-file:
    content: |
      from dpa_dags.for_airflow import *

volumes:
  ad-server:
  postgres:
  redis:
  s3:
  worker-1:
  worker-2:
