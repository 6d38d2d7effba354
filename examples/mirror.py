"""Keeps a copy of every job and balance in SQLite, from verified webhooks alone.

    pip install standardwebhooks
    curl http://localhost:8787/watches -d '{"url":"http://localhost:9000","after":0}'
    WEBHOOK_SECRET=whsec_... python examples/mirror.py mirror.db 9000
    sqlite3 mirror.db 'select job from jobs; select * from balances'

Deliveries may fail, repeat or be replayed, and either side may crash. Three habits make that safe:
verify before parsing, commit before answering, and let a repeat change nothing.

The ledger's database may also be restored from a backup. So each row has the seq of the event that
made it, and `log.restored` drops the rows of the events that were lost.
"""

import json
import os
import sqlite3
import sys
from contextlib import closing
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from standardwebhooks import Webhook, WebhookVerificationError

Json = dict[str, Any]

BODY_BYTES_MAX = 4 << 20
TABLES = """
    pragma journal_mode = wal;
    create table if not exists restores (event text primary key);
    create table if not exists versions (
        id text, version integer, seq integer not null, job text not null, primary key (id, version)
    );
    create table if not exists entries (
        event text, place integer, account text, seq integer not null, cents integer not null,
        primary key (event, place, account)
    );
    create view if not exists jobs as
        select id, job from versions this
        where version = (select max(version) from versions where id = this.id);
    create view if not exists balances as
        select account, sum(cents) as cents from entries group by account;
"""
# Every event of a job has these, as it left them.
ALWAYS_SET = ["status", "payment", "metadata"]
ALSO_SET_BY = {
    "job.ordered": ["input", "key", "policy", "due_at"],
    "job.waiting": ["waiting_on"],
    "job.resumed": ["due_at"],
    "job.delivered": ["output", "final_at"],
    "job.sent_back": ["due_at"],
    "job.policy_set": ["policy"],
    "job.ended": ["ended_because"],
}


class Early(Exception):
    """An earlier event of the job is missing. Refusing this one keeps it on the ledger's list."""


def evolve(job: Json, event: Json) -> Json:
    """The job after its next event, with the fields that `GET /jobs/:id` gives it."""
    if event["type"] == "job.ordered":
        job = {name: event[name] for name in ["service", "buyer", "created"]}
        job |= {"id": event["job"], "output": None, "final_at": None, "ended_because": None}
    # What the seller has erased is absent from `data`.
    for name in ALWAYS_SET + ALSO_SET_BY.get(event["type"], []):
        job[name] = event["data"].get(name)
    if job["status"] != "waiting":
        job["waiting_on"] = None
    if event["type"] == "job.sent_back":
        job["final_at"] = None
    return job | {"job_version": event["job_version"]}


def record_job(db: sqlite3.Connection, event: Json) -> None:
    row = db.execute("select job from jobs where id = ?", [event["job"]]).fetchone()
    job = json.loads(row[0]) if row else {"job_version": 0}
    if event["job_version"] > job["job_version"] + 1:
        raise Early
    if event["job_version"] > job["job_version"]:
        job = evolve(job, event)
        version = [job["id"], job["job_version"], event["seq"], json.dumps(job)]
        db.execute("insert into versions values (?, ?, ?, ?)", version)


def record_money(db: sqlite3.Connection, event: Json) -> None:
    for place, transfer in enumerate(event.get("transfers", [])):
        for account, sign in [(transfer["from"], -1), (transfer["to"], 1)]:
            entry = [event["id"], place, account, event["seq"], sign * transfer["cents"]]
            db.execute("insert or ignore into entries values (?, ?, ?, ?, ?)", entry)


def record_restore(db: sqlite3.Connection, event: Json) -> None:
    """No later event comes before this one, so the first time, all that is newer here is lost."""
    if db.execute("insert or ignore into restores values (?)", [event["id"]]).rowcount:
        db.execute("delete from versions where seq > ?", [event["data"]["intact_through"]])
        db.execute("delete from entries where seq > ?", [event["data"]["intact_through"]])


def receive(database: str, webhook: Webhook, headers: dict[str, str], body: bytes) -> HTTPStatus:
    try:
        event = webhook.verify(body, headers)
    except (WebhookVerificationError, ValueError):
        return HTTPStatus.UNAUTHORIZED
    # Any buyer in test mode can make one up, with money in it that never moved.
    if event.get("synthetic"):
        return HTTPStatus.NO_CONTENT
    try:
        with closing(sqlite3.connect(database)) as db, db:
            db.execute("begin immediate")
            # A replayed one may be from before this watch began, and nothing here was lost to it.
            if event["type"] == "log.restored" and "services-replay" not in headers:
                record_restore(db, event)
            record_money(db, event)
            if event["job"]:
                record_job(db, event)
    except Early:
        return HTTPStatus.CONFLICT
    return HTTPStatus.NO_CONTENT


def serve(database: str, port: int, webhook: Webhook) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            length = self.headers.get("content-length", "")
            if not length.isdecimal() or int(length) > BODY_BYTES_MAX:
                return self.send_error(HTTPStatus.BAD_REQUEST, "Content-Length is missing or large")
            body = self.rfile.read(int(length))
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.send_response(receive(database, webhook, headers, body))
            self.end_headers()

    with closing(sqlite3.connect(database)) as db:
        db.executescript(TABLES)
    # The ledger sends several jobs' events at once.
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"Mirroring into {database} on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    if len(sys.argv) != 3 or "WEBHOOK_SECRET" not in os.environ:
        sys.exit("usage: WEBHOOK_SECRET=whsec_... python mirror.py DATABASE PORT")
    serve(sys.argv[1], int(sys.argv[2]), Webhook(os.environ["WEBHOOK_SECRET"]))
