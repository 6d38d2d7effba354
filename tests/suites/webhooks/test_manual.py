"""The code in the manual, as it stands there, against a real server."""

import itertools
import json
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from standardwebhooks import WebhookVerificationError

from server import ROOT, TARGET, eventually

RUST_MANIFEST = f"""
[package]
name = "verify"
edition = "2024"

[dependencies]
jobledger-webhooks = {{ path = {json.dumps(str(ROOT / "webhooks"))} }}

[workspace]
"""
RUST_MAIN = """
fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let body = std::io::read_to_string(std::io::stdin()).unwrap();
    let verdict = verify(&arguments[1], &arguments[2], body.as_bytes());
    println!("{}", if verdict.is_ok() { "accepted" } else { "refused" });
}
"""


def printed(command, text):
    ran = subprocess.run(command, input=text, check=True, stdout=subprocess.PIPE, encoding="utf-8")
    return ran.stdout.strip()


def definitions(code, folder):
    (folder / "example.py").write_text(code)
    return runpy.run_path(folder / "example.py")


def python(code, folder):
    verify = definitions(code, folder)["verify"]

    def verdict(secret, headers, body):
        try:
            verify(secret, headers, body)
        except WebhookVerificationError:
            return "refused"
        return "accepted"

    return verdict


def js(code, folder):
    (folder / "verify.mjs").write_text(code)
    command = ["node", Path(__file__).with_name("run_example.mjs"), folder / "verify.mjs"]
    return lambda secret, headers, body: printed(
        command, json.dumps({"secret": secret, "headers": headers, "body": body.decode()})
    )


def rust(code, folder):
    """A package of its own, as a subscriber's is: it builds the verifier and none of the server."""
    (folder / "src").mkdir()
    (folder / "src/main.rs").write_text(code + RUST_MAIN)
    (folder / "Cargo.toml").write_text(RUST_MANIFEST)
    shutil.copy(ROOT / "Cargo.lock", folder)
    target = TARGET / "subscriber"
    subprocess.run(["cargo", "build", "--quiet", "--target-dir", target], cwd=folder, check=True)
    assert 'name = "tokio"' not in (folder / "Cargo.lock").read_text()
    return lambda secret, headers, body: printed(
        [target / "debug/verify", secret, headers["services-signature"]], body.decode()
    )


@pytest.mark.parametrize("language", [python, js, rust])
def test_a_verifier_accepts_a_delivery_and_refuses_a_changed_one(
    language, example, tmp_path, server, receiver, watch, order
):
    verdict = language(example("webhooks.md", language.__name__), tmp_path)
    rotated = server.call("buyer", f"/watches/{watch['id']}/rotate", {})["secret"]
    order()
    headers, body = eventually("a delivery", lambda: receiver.requests)[0]

    assert verdict(watch["secret"], headers, body) == "accepted"
    assert verdict(rotated, headers, body) == "accepted"
    assert verdict("whsec_" + "A" * 44, headers, body) == "refused"
    assert verdict(rotated, headers, body.replace(b"4900", b"4901")) == "refused"
    time = headers["webhook-timestamp"]
    later = {name: value.replace(time, str(int(time) + 1)) for name, value in headers.items()}
    assert verdict(rotated, later, body) == "refused"


def test_the_feed_reader_yields_history_and_then_what_happens(
    example, server, order, monkeypatch, tmp_path
):
    monkeypatch.setenv("no_proxy", "*")
    follow = definitions(example("events.md", "python"), tmp_path)["follow"]
    events = follow(server.url, server.credentials["operator"])
    seqs = []
    for _ in range(2):
        for _ in range(30):
            order()
        head = server.call("operator", "/events?limit=1")["head_seq"]
        seqs += [event["seq"] for event in itertools.islice(events, head - len(seqs))]
        assert seqs == list(range(1, head + 1))
