# Fanwire with Redis. From the repository's root:
#
#     export FANWIRE_API_KEY=$(openssl rand -hex 32)
#     docker compose -f examples/compose.yaml up --build --wait
#     curl -H "Authorization: Bearer $FANWIRE_API_KEY" -d hello http://127.0.0.1:8080/v1/channels/news
name: fanwire

services:
  fanwire:
    build: ..
    environment:
      FANWIRE_API_KEY: ${FANWIRE_API_KEY:?set it to a key, such as the output of openssl rand -hex 32}
      FANWIRE_REDIS__URL: redis://redis:6379
    ports:
      - 127.0.0.1:8080:8080
    # The gateway waits for Redis by itself, and is ready once it has reached it.
    depends_on:
      - redis
    healthcheck:
      test: [CMD, /usr/local/bin/fanwire, health, --ready]
      interval: 5s
    # Over shutdown_delay plus shutdown_grace.
    stop_grace_period: 15s
    # One for each subscriber.
    ulimits:
      nofile: 262144
    read_only: true
    restart: unless-stopped

  redis:
    image: redis:8
    # Pub/sub keeps nothing, so there is nothing to save.
    command: [redis-server, --save, ""]
    restart: unless-stopped
