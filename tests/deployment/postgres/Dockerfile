# A stand-in for the postgres image, from Debian's package.
ARG BASE
FROM ${BASE}
RUN mkdir /etc/postgresql-common && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        --option Dpkg::Options::=--force-confold postgresql \
    && ln --symbolic --force /usr/lib/postgresql/*/bin/* /usr/local/bin
ENV PGDATA=/var/lib/postgresql/data LANG=C.UTF-8
COPY start /start
STOPSIGNAL SIGINT
CMD ["bash", "/start"]
