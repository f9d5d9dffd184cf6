# Three primaries with a replica each, at redis://127.0.0.1:7001 to 7006.
# Run docker/build first. Then: docker compose -f docker/cluster.yml up
# The servers share one network namespace, and its ports are published under the same numbers. So
# the 127.0.0.1 addresses that they announce hold on the host too.

x-server: &server
  image: ${TAG:-lockstorm-redis}
  labels: [lockstorm.compose=cluster]

services:
  # It only keeps the namespace, so that any server can be stopped alone.
  network:
    <<: *server
    command: --port 0 --unixsocket /data/idle.sock
    ports: ["127.0.0.1:7001-7006:7001-7006"]
  n1:
    <<: *server
    network_mode: service:network
    command: --port 7001 --protected-mode no --cluster-enabled yes --cluster-node-timeout 5000
  n2:
    <<: *server
    network_mode: service:network
    command: --port 7002 --protected-mode no --cluster-enabled yes --cluster-node-timeout 5000
  n3:
    <<: *server
    network_mode: service:network
    command: --port 7003 --protected-mode no --cluster-enabled yes --cluster-node-timeout 5000
  n4:
    <<: *server
    network_mode: service:network
    command: --port 7004 --protected-mode no --cluster-enabled yes --cluster-node-timeout 5000
  n5:
    <<: *server
    network_mode: service:network
    command: --port 7005 --protected-mode no --cluster-enabled yes --cluster-node-timeout 5000
  n6:
    <<: *server
    network_mode: service:network
    command: --port 7006 --protected-mode no --cluster-enabled yes --cluster-node-timeout 5000
  form:
    <<: *server
    network_mode: service:network
    depends_on: [n1, n2, n3, n4, n5, n6]
    restart: on-failure:5
    entrypoint: redis-cli
    command: >-
      --cluster create 127.0.0.1:7001 127.0.0.1:7002 127.0.0.1:7003
      127.0.0.1:7004 127.0.0.1:7005 127.0.0.1:7006 --cluster-replicas 1 --cluster-yes
