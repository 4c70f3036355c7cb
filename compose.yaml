# The whole of Lowtide on one machine, with a run that starts by itself. docs/compose.md is its manual.
name: lowtide

x-confined: &confined
  user: "65534:65534"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: { driver: local }

# Each is passed to the build if it is set in your environment.
x-build-arguments: &build-arguments [BASE, TORCH, TORCH_INDEX, PIP_INDEX_URL, PIP_FIND_LINKS, PIP_NO_INDEX, PIP_TRUSTED_HOST]

x-coordinator-build: &coordinator-build
  context: .
  dockerfile: services/coordinator/Dockerfile
  args: *build-arguments

services:
  setup:
    <<: *confined
    build: *coordinator-build
    restart: "no"
    # Root, to hand the new volumes over.
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    entrypoint: [python, /setup.py]
    command: [make]
    healthcheck: { disable: true }
    environment:
      PAGE: http://localhost:${LOWTIDE_PAGE_PORT:-7301}
      GRAFANA: http://localhost:${LOWTIDE_GRAFANA_PORT:-3000}
      PROMETHEUS: http://localhost:${LOWTIDE_PROMETHEUS_PORT:-9090}
    tmpfs: [/tmp, /var/lib/lowtide]
    volumes:
      - ./compose/setup.py:/setup.py:ro
      - coordinator-secrets:/secrets/coordinator
      - feed-secrets:/secrets/feed
      - agent-secrets:/secrets/agent
      - prometheus-secrets:/secrets/prometheus
      - grafana-secrets:/secrets/grafana
      - redis:/redis/data
      - redis-socket:/redis/socket

  # It has no network, and so no password. The feed and the coordinator share its socket.
  redis:
    <<: *confined
    image: ${LOWTIDE_REDIS_IMAGE:-redis:8.2-alpine}
    entrypoint: [redis-server, --port, "0", --unixsocket, /run/redis/socket, --dir, /data, --save, 30 1]
    command: [--loglevel, warning]
    network_mode: none
    attach: false
    mem_limit: 96m
    depends_on:
      setup: { condition: service_completed_successfully }
    volumes: [redis:/data, redis-socket:/run/redis]
    healthcheck:
      test: [CMD, redis-cli, -s, /run/redis/socket, ping]
      interval: 2s

  feed:
    <<: *confined
    build: { context: ., dockerfile: services/carbon-feed/Dockerfile, args: *build-arguments }
    command: [feed, bundled, "--speed=${LOWTIDE_SPEED:-600}", --http=0.0.0.0:7302, --secrets=/secrets]
    environment:
      LOWTIDE_REDIS: unix:///run/redis/socket
    networks: [monitoring]
    mem_limit: 192m
    depends_on:
      redis: { condition: service_healthy }
    volumes: [feed-secrets:/secrets:ro, redis-socket:/run/redis]

  coordinator:
    <<: *confined
    build: *coordinator-build
    command:
      - coordinator
      - --advertise=coordinator
      - --http=0.0.0.0:7443
      - --forwarded=0.0.0.0:7301
      - --secrets=/secrets
      - --first-run=/task/run.toml
    environment:
      LOWTIDE_REDIS: unix:///run/redis/socket
      LOWTIDE_PAGE_URL: http://localhost:${LOWTIDE_PAGE_PORT:-7301}
    ports:
      - 127.0.0.1:${LOWTIDE_PAGE_PORT:-7301}:7301
      - ${LOWTIDE_AGENT_ADDRESS:-127.0.0.1:7300}:7300
    networks: [fleet, monitoring]
    mem_limit: ${LOWTIDE_COORDINATOR_MEMORY:-512m}
    depends_on:
      redis: { condition: service_healthy }
    volumes:
      - coordinator:/var/lib/lowtide
      - coordinator-secrets:/secrets:ro
      - redis-socket:/run/redis
      - ${LOWTIDE_TASK:-./compose/task}:/task:ro

  agent:
    <<: *confined
    build: { context: ., dockerfile: services/client-agent/Dockerfile, args: *build-arguments }
    command: [agent, /task/run.toml, --any-index, --coordinator=coordinator:7300, --secrets=/secrets, --meter=off, --battery=off]
    environment:
      OMP_WAIT_POLICY: PASSIVE # They share the cores, so idle threads must not spin.
    deploy: { replicas: 4 }
    networks: [fleet]
    attach: false
    mem_limit: ${LOWTIDE_AGENT_MEMORY:-600m}
    depends_on:
      coordinator: { condition: service_started }
    volumes:
      - agents:/var/lib/lowtide
      - agent-secrets:/secrets:ro
      - ${LOWTIDE_TASK:-./compose/task}:/task:ro

  prometheus:
    <<: *confined
    image: ${LOWTIDE_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command: [--config.file=/etc/lowtide/prometheus.yml, --storage.tsdb.path=/prometheus, --storage.tsdb.retention.size=1GB]
    ports: ["127.0.0.1:${LOWTIDE_PROMETHEUS_PORT:-9090}:9090"]
    networks: [monitoring]
    attach: false
    mem_limit: 256m
    depends_on:
      setup: { condition: service_completed_successfully }
    volumes:
      - prometheus:/prometheus
      - prometheus-secrets:/secrets:ro
      - ./compose/prometheus.yml:/etc/lowtide/prometheus.yml:ro
      - ./k8s/monitoring/alerts.yml:/etc/lowtide/alerts.yml:ro

  grafana:
    <<: *confined
    image: ${LOWTIDE_GRAFANA_IMAGE:-grafana/grafana:12.1.1}
    # Its image expects root's group.
    user: "65534:0"
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana.token
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/lowtide/dashboards/training.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:${LOWTIDE_GRAFANA_PORT:-3000}:3000"]
    networks: [monitoring]
    attach: false
    mem_limit: 512m
    depends_on:
      prometheus: { condition: service_started }
    volumes:
      - grafana:/var/lib/grafana
      - grafana-secrets:/secrets:ro
      - ./compose/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./compose/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./k8s/monitoring/dashboards:/etc/lowtide/dashboards:ro

networks:
  fleet:
  monitoring:

volumes:
  coordinator:
  agents:
  redis:
  redis-socket:
  prometheus:
  grafana:
  coordinator-secrets:
  feed-secrets:
  agent-secrets:
  prometheus-secrets:
  grafana-secrets:
