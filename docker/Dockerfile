# Redis for the Compose files. `docker/build` fills `root/` and chooses the base.
ARG BASE=scratch
FROM ${BASE}
COPY root/ /
LABEL lockstorm.image=1
WORKDIR /data
ENTRYPOINT ["redis-server"]
