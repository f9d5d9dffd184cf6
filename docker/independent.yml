# Five servers for RedLock, at redis://127.0.0.1:6401 to 6405.
# Run docker/build first. Then: docker compose -f docker/independent.yml up

x-server: &server
  image: ${TAG:-lockstorm-redis}
  labels: [lockstorm.compose=independent]

services:
  n1:
    <<: *server
    command: --protected-mode no --appendonly yes --appendfsync always
    ports: ["127.0.0.1:6401:6379"]
  n2:
    <<: *server
    command: --protected-mode no --appendonly yes --appendfsync always
    ports: ["127.0.0.1:6402:6379"]
  n3:
    <<: *server
    command: --protected-mode no --appendonly yes --appendfsync always
    ports: ["127.0.0.1:6403:6379"]
  n4:
    <<: *server
    command: --protected-mode no --appendonly yes --appendfsync always
    ports: ["127.0.0.1:6404:6379"]
  n5:
    <<: *server
    command: --protected-mode no --appendonly yes --appendfsync always
    ports: ["127.0.0.1:6405:6379"]
