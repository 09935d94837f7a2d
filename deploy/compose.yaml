# docs/deploying.md says how to fill in .env and start this.
name: cordon

x-cordon: &cordon
  build: {context: .., dockerfile: deploy/Dockerfile}
  # Any other CORDON_ setting goes there too.
  env_file: [{path: .env, required: false}]
  environment:
    CORDON_PUBLIC_URL: https://${SITE:?the host name that people will use}
    CORDON_SECRET_KEY: ${SECRET_KEY:?}
    CORDON_FALKORDB_URL: falkor://:${FALKORDB_PASSWORD:?}@falkordb:6379
    CORDON_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis:6379
    CORDON_DATABASE_URL: postgres://cordon:${POSTGRES_PASSWORD:?}@postgres:5432/cordon
    # Only the proxy can reach the web server, and it sets these headers itself.
    FORWARDED_ALLOW_IPS: "*"
  volumes: [archive:/data]

x-served: &served
  <<: *cordon
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    prepare: {condition: service_completed_successfully}

services:
  falkordb:
    image: falkordb/falkordb-server:v4.22.1
    restart: unless-stopped
    environment:
      REDIS_ARGS: >-
        --requirepass ${FALKORDB_PASSWORD:?} --appendonly yes --appendfsync always
        --maxmemory-policy noeviction --slowlog-log-slower-than -1
      # These replace the image's own, which cut queries and answers short.
      FALKORDB_ARGS: CMD_INFO no CACHE_SIZE 128 DELTA_MAX_PENDING_CHANGES 500
      REDISCLI_AUTH: ${FALKORDB_PASSWORD:?}
    volumes: [graph:/var/lib/falkordb/data]
    # Loading a large log takes minutes.
    healthcheck: {test: redis-cli ping | grep -q PONG, interval: 2s, start_period: 30m}

  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: cordon
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [accounts:/var/lib/postgresql/data]
    healthcheck: {test: pg_isready -h 127.0.0.1 -U cordon, interval: 2s, start_period: 1m}

  # It holds nothing that must last.
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?}", --save, ""]

  prepare:
    <<: *cordon
    command: [prepare]
    depends_on:
      falkordb: {condition: service_healthy}
      postgres: {condition: service_healthy}
      redis: {condition: service_started}

  web:
    <<: *served
    command: [serve, web, --host, 0.0.0.0]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/api/v1/health')"]

  worker:
    <<: *served
    command: [serve, worker]

  beat:
    <<: *served
    command: [serve, beat]

  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      SITE: ${SITE:?}
      # For a network with no internet, set CERTIFICATES=local_certs.
      CERTIFICATES: ${CERTIFICATES:-}
    volumes: [./Caddyfile:/etc/caddy/Caddyfile:ro, certificates:/data]
    depends_on: [web]

volumes: {graph: {}, accounts: {}, archive: {}, certificates: {}}
