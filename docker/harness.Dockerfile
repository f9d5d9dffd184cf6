# The harness, a server and the campaigns, for job.yml. `docker/build --harness` fills `root/`.
FROM scratch
COPY root/ /
# Not every system's loader searches /lib, where `docker/build` puts the libraries.
ENV PATH=/bin LD_LIBRARY_PATH=/lib
WORKDIR /results
ENTRYPOINT ["lockstorm"]
