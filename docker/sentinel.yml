# One primary, two replicas, and Sentinels at redis://127.0.0.1:26381 to 26383, for `lockstorm`.
# Run docker/build first. Then: docker compose -f docker/sentinel.yml up
# The servers share one network namespace, and its ports are published under the same numbers. So
# the 127.0.0.1 addresses that they announce hold on the host too.

x-server: &server
  image: ${TAG:-lockstorm-redis}
  labels: [lockstorm.compose=sentinel]

services:
  # It only keeps the namespace, so that any server can be stopped alone.
  network:
    <<: *server
    command: --port 0 --unixsocket /data/idle.sock
    ports: ["127.0.0.1:6381-6383:6381-6383", "127.0.0.1:26381-26383:26381-26383"]
  n1:
    <<: *server
    network_mode: service:network
    command: --port 6381 --protected-mode no
  n2:
    <<: *server
    network_mode: service:network
    command: --port 6382 --protected-mode no --replicaof 127.0.0.1 6381
  n3:
    <<: *server
    network_mode: service:network
    command: --port 6383 --protected-mode no --replicaof 127.0.0.1 6381
  s1:
    <<: *server
    network_mode: service:network
    command: /sentinel/sentinel.conf --port 26381 --protected-mode no --sentinel
  s2:
    <<: *server
    network_mode: service:network
    command: /sentinel/sentinel.conf --port 26382 --protected-mode no --sentinel
  s3:
    <<: *server
    network_mode: service:network
    command: /sentinel/sentinel.conf --port 26383 --protected-mode no --sentinel
