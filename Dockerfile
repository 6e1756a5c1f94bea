# Targets: airflow (no torch), tasks-cpu and tasks-cuda (no Airflow).

FROM python:3.11-slim-bookworm AS wheel
COPY . /urc2/source
RUN python -m pip wheel --no-deps --wheel-dir /urc2/wheel /urc2/source

FROM python:3.11-slim-bookworm AS base
# USER and HOME keep libraries working when a container is run under another uid.
ENV PATH=/urc2/venv/bin:$PATH PIP_CONSTRAINT=/urc2/constraints.txt PIP_NO_CACHE_DIR=1 USER=urc2 HOME=/tmp
RUN useradd --uid 1000 --no-create-home urc2
COPY constraints.txt /urc2/constraints.txt
RUN python -m venv /urc2/venv && pip install --upgrade pip

FROM base AS airflow
RUN apt-get update && apt-get install --yes --no-install-recommends socat && rm -rf /var/lib/apt/lists/*
COPY --from=wheel /urc2/wheel /urc2/wheel
RUN pip install "$(echo /urc2/wheel/*.whl)[team]"
COPY deploy/urc2_dags.py /urc2/dags/urc2_dags.py
ENV URC2_HOME=/urc2/home AIRFLOW_HOME=/urc2/home/airflow AIRFLOW__CORE__DAGS_FOLDER=/urc2/dags
RUN install --directory --owner 1000 --group 1000 /urc2/home
USER 1000

FROM base AS torch-cpu
# pip's torch for Linux is the CUDA build, of several GB. uv knows where the CPU build is.
RUN pip install uv \
    && uv pip install --no-cache --python /urc2/venv --constraint /urc2/constraints.txt --no-deps --torch-backend cpu torch \
    && pip uninstall --yes uv

FROM torch-cpu AS tasks-cpu
COPY --from=wheel /urc2/wheel /urc2/wheel
RUN pip install "$(echo /urc2/wheel/*.whl)[models,s3]"
ENV HF_HOME=/urc2/models
# Open to all, so that a new volume mounted here suits whichever uid the job runs under.
RUN install --directory --mode 1777 /urc2/models
USER 1000

FROM base AS tasks-cuda
# The torch wheels bring the CUDA libraries, and the NVIDIA runtime brings the driver.
RUN pip install torch
COPY --from=wheel /urc2/wheel /urc2/wheel
RUN pip install "$(echo /urc2/wheel/*.whl)[models,s3]"
ENV HF_HOME=/urc2/models NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN install --directory --mode 1777 /urc2/models
USER 1000
