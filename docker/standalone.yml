# One server, at redis://127.0.0.1:6379.
# Run docker/build first. Then: docker compose -f docker/standalone.yml up

x-server: &server
  image: ${TAG:-lockstorm-redis}
  labels: [lockstorm.compose=standalone]

services:
  n1:
    <<: *server
    command: --protected-mode no
    ports: ["127.0.0.1:6379:6379"]
