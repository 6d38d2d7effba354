-- What an order needs at the least: a gapless counter, and one row in each of four tables.
-- Each table has its primary key and no other index.
CREATE SCHEMA baseline;

CREATE TABLE baseline.counter (id integer PRIMARY KEY, seq bigint NOT NULL);
CREATE TABLE baseline.balances (account text PRIMARY KEY, cents bigint NOT NULL);
CREATE TABLE baseline.events (
    seq bigint PRIMARY KEY, record text NOT NULL, content text, hash bytea NOT NULL
);
CREATE TABLE baseline.jobs (
    id uuid PRIMARY KEY, seq bigint NOT NULL, buyer text NOT NULL, service text NOT NULL,
    status text NOT NULL, cents bigint NOT NULL, due_at timestamptz NOT NULL
);
CREATE TABLE baseline.transfers (
    seq bigint PRIMARY KEY, source text NOT NULL, destination text NOT NULL, cents bigint NOT NULL
);
CREATE TABLE baseline.answers (key uuid PRIMARY KEY, status smallint NOT NULL, body bytea NOT NULL);

INSERT INTO baseline.counter VALUES (1, 0);
INSERT INTO baseline.balances VALUES ('buyer', 0), ('held', 0);
