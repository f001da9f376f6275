# docker compose --profile quoter up      needs quoter-bot.yaml, and quoter.env for its key
# docker compose --profile indexer up     needs indexer.env, with MAINNET_RPC_URL and the like
# docker compose --profile postgres up    the same with PostgreSQL; needs POSTGRES_PASSWORD too

x-bot: &bot
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

x-on-postgres: &on-postgres
  <<: *bot
  profiles: [postgres]
  depends_on: [database]
  environment:
    DATABASE_URL: postgres://botkit@database/botkit
    PGPASSWORD: ${POSTGRES_PASSWORD:-}

services:
  quoter:
    <<: *bot
    profiles: [quoter]
    command: quoter start --json --config /config/quoter-bot.yaml --host 0.0.0.0 --port 3000
    env_file: [{ path: quoter.env, required: false }]
    volumes: [quoter-state:/state, ./quoter-bot.yaml:/config/quoter-bot.yaml:ro]
    ports: [127.0.0.1:3001:3000]
    stop_grace_period: 45s # its clean-up may take 20 s; Docker's own 10 s would kill it mid-cancel

  indexer:
    <<: *bot
    profiles: [indexer]
    command: indexer start --json --host 0.0.0.0 --port 3000
    env_file: [{ path: indexer.env, required: false }]
    volumes: [indexer-state:/state]
    ports: [127.0.0.1:3000:3000]

  # Whichever takes a chain's lock first writes it, and the other stands by.
  writer:
    <<: *on-postgres
    command: indexer start --json --host 0.0.0.0 --port 3000
    env_file: [{ path: indexer.env, required: false }]
    deploy: { replicas: 2 }

  api:
    <<: *on-postgres
    command: indexer start --json --api-only --host 0.0.0.0 --port 3000
    deploy: { replicas: 2 }
    ports: [127.0.0.1:3010-3011:3000]

  database:
    image: docker.io/library/postgres:15
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_USER: botkit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: [database:/var/lib/postgresql/data]

volumes:
  quoter-state:
  indexer-state:
  database:
