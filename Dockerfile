# Targets: airflow (no torch), tasks-cpu and tasks-cuda (no Airflow).

# Any Debian or Ubuntu image whose `python` is 3.11 or later and has venv.
ARG URC2_BASE_IMAGE=python:3.11-slim-bookworm

FROM ${URC2_BASE_IMAGE} AS base
# USER and HOME keep libraries working when a container is run under another uid.
ENV PATH=/urc2/venv/bin:$PATH PIP_CONSTRAINT=/urc2/constraints.txt PIP_NO_CACHE_DIR=1 USER=urc2 HOME=/tmp
RUN useradd --uid 1000 --non-unique --no-create-home urc2
COPY constraints.txt /urc2/constraints.txt
RUN --mount=type=bind,source=deploy/pip,target=/pip \
    python -m venv /urc2/venv && sh /pip/with-settings pip install --upgrade pip
ENV HF_HOME=/urc2/models
# Open to all, so that a new volume mounted here suits whichever uid the container runs under.
RUN install --directory --mode 1777 /urc2/models

# URC² without its code. The images install this first, so that a change of code keeps their large layers.
FROM base AS requirements
COPY pyproject.toml /urc2/pyproject.toml
RUN mkdir /urc2/requirements && cd /urc2/requirements && touch README.md LICENSE \
    && sed '/^\[tool\./,$d' ../pyproject.toml > pyproject.toml

FROM base AS wheel
WORKDIR /urc2/source
COPY LICENSE README.md pyproject.toml ./
COPY dags dags
COPY plugins plugins
COPY sql sql
COPY urc2 urc2
COPY urc2_tasks urc2_tasks
RUN --mount=type=bind,source=deploy/pip,target=/pip sh /pip/with-settings pip wheel --no-deps --wheel-dir /urc2/wheel .

FROM base AS airflow
RUN apt-get update && apt-get install --yes --no-install-recommends socat && rm -rf /var/lib/apt/lists/*
COPY --from=requirements /urc2/requirements /urc2/requirements
RUN --mount=type=bind,source=deploy/pip,target=/pip sh /pip/with-settings pip install '/urc2/requirements[team]'
ENV URC2_HOME=/urc2/home AIRFLOW_HOME=/urc2/home/airflow AIRFLOW__CORE__DAGS_FOLDER=/urc2/dags
RUN install --directory --owner 1000 --group 1000 /urc2/home
COPY deploy/urc2_dags.py /urc2/dags/urc2_dags.py
RUN chmod a+r /urc2/dags/urc2_dags.py
COPY --from=wheel /urc2/wheel /urc2/wheel
RUN pip install --no-index --no-deps --force-reinstall /urc2/wheel/*.whl
USER 1000

FROM base AS tasks-cpu
# pip's torch for Linux is the CUDA build, of several GB. uv knows where the CPU build is.
RUN --mount=type=bind,source=deploy/pip,target=/pip \
    if ls /pip/torch-*+cpu-*.whl 2>/dev/null; then pip install --no-deps /pip/torch-*+cpu-*.whl; else \
        sh /pip/with-settings pip install uv \
        && sh /pip/with-settings uv pip install --no-cache --python /urc2/venv --constraint /urc2/constraints.txt \
            --no-deps --torch-backend cpu torch \
        && pip uninstall --yes uv; \
    fi
COPY --from=requirements /urc2/requirements /urc2/requirements
RUN --mount=type=bind,source=deploy/pip,target=/pip sh /pip/with-settings pip install '/urc2/requirements[models,s3]'
COPY --from=wheel /urc2/wheel /urc2/wheel
RUN pip install --no-index --no-deps --force-reinstall /urc2/wheel/*.whl
USER 1000

FROM base AS tasks-cuda
# The torch wheels bring the CUDA libraries, and the NVIDIA runtime brings the driver. The usual wheels have
# CUDA 13.0, which needs driver 580 and a Turing card or later. CUDA=cu126 suits driver 525 and older cards.
ARG CUDA=
RUN --mount=type=bind,source=deploy/pip,target=/pip \
    if [ -n "$CUDA" ]; then \
        sh /pip/with-settings pip install uv \
        && sh /pip/with-settings uv pip install --no-cache --python /urc2/venv --constraint /urc2/constraints.txt \
            --torch-backend "$CUDA" torch \
        && pip uninstall --yes uv; \
    else sh /pip/with-settings pip install torch; fi
COPY --from=requirements /urc2/requirements /urc2/requirements
RUN --mount=type=bind,source=deploy/pip,target=/pip sh /pip/with-settings pip install '/urc2/requirements[models,s3]'
COPY --from=wheel /urc2/wheel /urc2/wheel
RUN pip install --no-index --no-deps --force-reinstall /urc2/wheel/*.whl
# The image has no C compiler, which torch would need to build some kernels at first use.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility TORCH_DISABLE_NATIVE_JIT=1
USER 1000
