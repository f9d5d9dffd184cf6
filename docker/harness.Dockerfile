# The harness, a server and the campaigns, for job.yml. `docker/build --harness` fills `root/`.
FROM scratch
COPY root/ /
ENV PATH=/bin
WORKDIR /results
ENTRYPOINT ["lockstorm"]
