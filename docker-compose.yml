# A live-mode jobledger and its PostgreSQL. Make the two secrets once, and keep the file:
#
#   printf 'POSTGRES_PASSWORD=%s\nJOBLEDGER_SECRET=%s\n' "$(openssl rand -hex 24)" "$(openssl rand -hex 32)" > .env
#   docker compose up --build --wait
#   docker compose exec jobledger jobledger bootstrap    # prints an operator key
services:
  jobledger:
    build: .
    command: ["serve", "--brand", "/brand", "--listen", "0.0.0.0:8787"]
    environment:
      # The password goes into a URL, so keep it to letters and digits.
      JOBLEDGER_DATABASE_URL: "postgres://jobledger:${POSTGRES_PASSWORD:?set it in .env}@postgres/jobledger"
      JOBLEDGER_SECRET: "${JOBLEDGER_SECRET:?set it in .env}"
      JOBLEDGER_PUBLIC_URL: "${JOBLEDGER_PUBLIC_URL:-http://localhost:8787}"
      JOBLEDGER_SMTP_URL: "${JOBLEDGER_SMTP_URL:-}"
      JOBLEDGER_MAIL_FROM: "${JOBLEDGER_MAIL_FROM:-}"
    volumes:
      - "${JOBLEDGER_BRAND:-./brands/lingua}:/brand:ro"
    ports:
      # Plain HTTP, so loopback only: put a TLS proxy in front.
      - "127.0.0.1:8787:8787"
    depends_on:
      postgres:
        condition: service_healthy
    # The image has its own health check, on /readyz.
    read_only: true
    restart: unless-stopped
    stop_grace_period: 60s

  postgres:
    image: postgres:17
    command: ["postgres", "-c", "shared_buffers=256MB", "-c", "max_wal_size=4GB"]
    environment:
      POSTGRES_USER: jobledger
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?set it in .env}"
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first-run server answers on the socket alone.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=jobledger"]
      interval: 5s
      timeout: 5s
      retries: 12
    restart: unless-stopped
    shm_size: 256mb
    stop_grace_period: 60s

volumes:
  ledger:
