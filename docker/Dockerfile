# Redis for the Compose files. `docker/build` fills `root/` and chooses the base.
ARG BASE=scratch
FROM ${BASE}
COPY root/ /
# Not every system's loader searches /lib, where `docker/build` puts the libraries.
ENV LD_LIBRARY_PATH=/lib
LABEL lockstorm.image=1
WORKDIR /data
ENTRYPOINT ["redis-server"]
