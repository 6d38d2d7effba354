"""Every event of the fixtures and of a simulated run, against its schema in /openapi.json.

The published schemas are open, since events gain fields. They are closed here, so that a field
which is shown but not published fails too.
"""

import contextlib
import copy
import json
import socket
import subprocess
import urllib.error
import urllib.request

import jsonschema_rs
import pytest

from server import BINARY, ROOT, Server, eventually, send

FIXTURES = sorted(path.parent for path in ROOT.glob("tests/fixtures/*/*/export.jsonl"))
DOCUMENT = {"url": "https://example.com/lease.pdf", "name": "lease.pdf"}
ORDER = {"service": "translation", "document": DOCUMENT, "to": "fr-CA", "max_usd": 89}


def closed(schema):
    """A part of an `allOf` stays open, or it would refuse the other parts' fields."""
    if isinstance(schema, list):
        return [closed(it) for it in schema]
    if not isinstance(schema, dict):
        return schema
    if "allOf" in schema:
        return {"allOf": [inside(it) for it in schema["allOf"]], "unevaluatedProperties": False}
    return inside(schema) | ({"additionalProperties": False} if "properties" in schema else {})


def inside(schema):
    return {
        keyword: {name: closed(it) for name, it in value.items()}
        if keyword == "properties"
        else closed(value)
        for keyword, value in schema.items()
    }


class Published:
    def __init__(self, api):
        schemas = api["components"]["schemas"]
        strict = {name: closed(it) for name, it in schemas.items()}
        strict["EventEnvelope"] = inside(schemas["EventEnvelope"])

        def validator(reference):
            root = {"$ref": reference, "components": {"schemas": strict}}
            return jsonschema_rs.Draft202012Validator(root, validate_formats=True)

        self.references = schemas["Event"]["discriminator"]["mapping"]
        self.by_type = {kind: validator(it) for kind, it in self.references.items()}
        self.union = validator("#/components/schemas/Event")

    def check(self, events):
        for event in events:
            errors = self.by_type[event["type"]].iter_errors(event)
            assert [(it.instance_path, it.message) for it in errors] == [], event
            assert self.union.is_valid(event)


def feed(url, key):
    events, page = [], {"has_more": True, "next_seq": 0}
    while page["has_more"]:
        path = f"{url}/events?limit=100&after={page['next_seq']}"
        with send(urllib.request.Request(path, headers={"Authorization": f"Bearer {key}"})) as it:
            page = json.load(it)
        events += page["data"]
    return events


@pytest.fixture(scope="module")
def server():
    with Server(env={"JOBLEDGER_WEBHOOK_ALLOW": "127.0.0.1"}) as server:
        yield server


@pytest.fixture(scope="module")
def api(server):
    return server.call("buyer", "/openapi.json")


@pytest.fixture(scope="module")
def published(api):
    return Published(api)


@contextlib.contextmanager
def serving(fixture, database_url, folder):
    """Imports a fixture into a schema of its own. Gives its URL and its keys."""
    kept = json.loads((fixture / "kept.json").read_text())
    for path, text in kept["brand"].items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    env = kept["environment"] | {
        "JOBLEDGER_DATABASE_URL": database_url,
        "JOBLEDGER_SCHEMA": kept["schema"],
    }
    subprocess.run([BINARY, "import", fixture / "export.jsonl"], env=env, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    mode = [] if kept["is_live"] else ["--test", "--no-simulate"]
    command = [BINARY, "serve", "--brand", folder, "--listen", address, *mode]
    with subprocess.Popen(command, env=env) as node:

        def is_ready():
            assert node.poll() is None
            with contextlib.suppress(OSError), send(f"http://{address}/readyz"):
                return True

        try:
            eventually("the fixture to be served", is_ready)
            yield f"http://{address}", kept
        finally:
            node.terminate()


def test_every_event_of_every_fixture_fits(server, published, tmp_path_factory):
    seen = set()
    for fixture in FIXTURES:
        folder = tmp_path_factory.mktemp("brand")
        with serving(fixture, server.credentials["database_url"], folder) as (url, kept):
            events = feed(url, kept["credentials"]["operator"])
            assert len(events) >= kept["head_seq"]
            published.check(events + feed(url, kept["credentials"]["buyer"]))
            seen |= {it["type"] for it in events if not it.get("synthetic")}
    assert seen == published.by_type.keys()


def test_every_event_of_a_simulated_run_fits_before_and_after_an_erasure(server, published):
    def events(role="operator"):
        return feed(server.url, server.credentials[role])

    def wait_for(*kinds):
        eventually(str(kinds), lambda: set(kinds) <= {it["type"] for it in events()})

    server.call("buyer", "/watches", {"url": f"{server.url}/healthz", "types": ["job.ordered"]})
    buyer = server.call("buyer", "/jobs", ORDER | {"policy": {"accept": "auto"}})["buyer"]
    for branch in ["fail", "flaky"]:
        server.call("buyer", "/jobs", ORDER | {"metadata": {"sandbox": branch}})
    server.call("buyer", "/jobs", ORDER | {"service": "filed-translation"})
    wait_for("job.accepted", "job.ended", "work.failed", "ask.opened", "delivery.attempted")
    published.check(events() + events("buyer"))

    for job in server.call("operator", "/jobs")["data"]:
        if job["status"] in ("working", "waiting", "delivered"):
            verb = "accept" if job["status"] == "delivered" else "end"
            server.call("buyer", f"/jobs/{job['id']}/{verb}", {})
    owed = {"amount_usd": -server.call("buyer", "/balance")["balance_usd"]}
    server.call("operator", f"/owner/buyers/{buyer}/payments", owed)
    server.call("operator", f"/owner/buyers/{buyer}/erase", {})
    wait_for("erasure.completed")
    erased = events()
    assert all("input" not in it["data"] for it in erased)
    published.check(erased)


@pytest.fixture(scope="module")
def made_up(server, published):
    """An event of each type that can be made up."""
    made = {}
    for kind in published.by_type:
        try:
            made[kind] = server.call("operator", "/events/synthetic", {"type": kind})
        except urllib.error.HTTPError as refusal:
            assert "cannot be made up" in json.load(refusal)["reason"]
    return made


def test_every_synthetic_event_fits(published, made_up):
    assert {"job.ordered", "clock.chosen", "watch.replayed"} <= made_up.keys()
    published.check(made_up.values())


@pytest.mark.parametrize(
    "damage",
    [
        lambda it: it.update(undeclared=1),
        lambda it: it.update(type="job.accepted"),
        lambda it: it.update(job=None),
        lambda it: it.update(created="yesterday"),
        lambda it: it["data"].update(next_step="translate"),
        lambda it: it["data"].update(amount_cents="4900"),
        lambda it: it["data"].pop("amount_cents"),
        lambda it: it["data"]["payment"].update(undeclared=1),
    ],
)
def test_a_wrong_event_does_not_fit(published, made_up, damage):
    event = copy.deepcopy(made_up["payment.charged"])
    damage(event)
    assert not published.union.is_valid(event)
    with pytest.raises(AssertionError):
        published.check([event])


def test_webhooks_and_answers_refer_to_these_schemas(api, published):
    def body(message):
        return message["content"]["application/json"]["schema"]

    sent = {kind: body(it["post"]["requestBody"])["$ref"] for kind, it in api["webhooks"].items()}
    assert sent.items() < published.references.items()
    assert published.references.keys() - sent.keys() == {"delivery.attempted"}
    # An event that was spelt out in place would have any object as its data.
    assert '"const": "event"' not in json.dumps(api["paths"])
    page = body(api["paths"]["/events"]["get"]["responses"]["200"])
    assert page["properties"]["data"]["items"] == {"$ref": "#/components/schemas/Event"}
