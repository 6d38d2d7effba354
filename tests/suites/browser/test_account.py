"""What a buyer does on their own pages, in a real browser."""

import csv
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from server import BINARY, Server, eventually

EMAIL = "pat@example.com"
NAME = "Pat <b>& Co</b>"
ORDER = {
    "service": "filing",
    "client": {"name": "Sam Example", "email": "sam@example.com"},
    "mark": "NORTHWIND ROASTERS",
    "max_usd": 49,
}
REPLY = "<i>no such customer</i>"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.bodies.append(body.decode())
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(REPLY.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        receiver.url = f"http://127.0.0.1:{receiver.server_port}/hooks/ledger"
        receiver.bodies, receiver.status = [], 200
        threading.Thread(target=receiver.serve_forever).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture
def server(mailbox):
    flags = ["--no-simulate", "--brand", str(Path(__file__).with_name("brand"))]
    env = {"JOBLEDGER_SMTP_URL": mailbox.url, "JOBLEDGER_WEBHOOK_RETRIES": "1h"}
    with Server(*flags, env=env) as server:
        yield server


@pytest.fixture
def buyer(server, mailbox, page):
    """Signs a new prepaid buyer in, and gives its id."""
    fields = {"name": NAME, "email": EMAIL, "credit_limit_usd": 0}
    buyer = server.call("operator", "/owner/buyers", fields)["id"]
    page.goto(server.url + "/account")
    page.get_by_label("Your email address").fill(EMAIL)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Check your email")).to_be_visible()
    page.goto(mailbox.next(r"http\S+"))
    press(page, "Sign in")
    expect(page.get_by_role("heading", name="Your account")).to_be_visible()
    return buyer


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    button(page, name).click()


def tap_twice(page, name):
    """The first post arrives, and the browser drops its answer for that of the second."""

    def send_twice(route):
        route.fetch(max_redirects=0)
        route.continue_()

    page.route("**", send_twice, times=1)
    press(page, name)


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def tab_to(page, target):
    """Presses Tab until `target` has the focus."""
    for _ in range(60):
        if target.evaluate("it => it === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")


def enter(page, role, name):
    """Goes on to the next page by keyboard."""
    tab_to(page, page.get_by_role(role, name=name, exact=True).first)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def figure(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def download(page, name):
    with page.expect_download() as started:
        follow(page, name)
    return started.value


def test_a_buyer_pays_makes_a_key_and_follows_its_job(server, buyer, page, see, tmp_path):
    see("Your account", "new")
    for section in ["Jobs", "Statement", "Payments", "Keys", "Watches", "Overview"]:
        enter(page, "link", section)
        see("Your account" if section == "Overview" else section, "empty")

    enter(page, "link", "Add funds")
    see("Add to your balance", "account")
    page.get_by_label("Amount").fill("120.50")
    tap_twice(page, "Pretend to pay")
    see("Thank you", "account")
    enter(page, "link", "Back to your account")
    expect(figure(page, "Balance")).to_have_text("$120.50")

    enter(page, "link", "Keys")
    tab_to(page, page.get_by_label("Name", exact=True))
    page.keyboard.type("Purchasing agent")
    page.keyboard.press("Tab")
    page.keyboard.type("60")
    tap_twice(page, "Make the key")
    see("Your new key")
    server.credentials["agent"] = page.locator(".secret").inner_text()
    page.reload()
    expect(page.locator(".secret")).to_have_text(server.credentials["agent"])
    assert len(server.call("agent", "/account/keys")["data"]) == 1

    job = server.call("agent", "/jobs", ORDER | {"key": "PO-7"})
    server.call("operator", f"/jobs/{job['id']}/messages", {"text": "We have <all> we need."})
    follow(page, "Overview")
    see("Your account")
    follow(page, "Sam Example is asked to answer")
    see("Trademark filing", "asking another")
    page.goto(page.locator(".secret").inner_text())
    page.get_by_label("What do you sell").fill("Coffee")
    page.get_by_label("When did you first").fill("2024")
    page.get_by_label("When did you first").press("Tab")
    page.locator("form button").first.click()
    see("Your answers were sent")

    job_page = f"{server.url}/account/jobs/{job['id']}"
    page.goto(job_page)
    enter(page, "link", "Open the request")
    for label, name in [("A photo", "café.jpg"), ("An early", "invoice.pdf")]:
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": name.encode()}
        page.get_by_label(label).set_input_files(file)
    press(page, "Send files")
    see("Your files were sent")
    page.goto(job_page)
    see("Trademark filing")
    expect(page.get_by_role("listitem").filter(has_text="Order placed")).to_contain_text("$49.00")
    expect(page.get_by_role("listitem").filter(has_text="by your agent")).to_have_count(1)
    expect(page.get_by_text("We have <all> we need.")).to_be_visible()
    assert download(page, "café.jpg").path().read_text() == "café.jpg"

    for link in ["Download the proof", "Download the key"]:
        file = download(page, link)
        file.save_as(tmp_path / file.suggested_filename)
    command = page.locator("pre").inner_text().replace("jobledger", str(BINARY), 1)
    assert job["id"] in subprocess.check_output(["sh", "-c", command], cwd=tmp_path, text=True)

    follow(page, "Jobs")
    see("Jobs")
    follow(page, "Statement")
    see("Statement")
    expect(figure(page, "Closing balance")).to_have_text("$71.50")
    sheet = download(page, "Download CSV").path().read_text("utf-8-sig")
    amounts = [line["amount_usd"] for line in csv.DictReader(sheet.splitlines())]
    assert amounts == ["", "120.50", "-49.00", ""]

    follow(page, "Payments")
    see("Payments")
    enter(page, "link", "Receipt")
    see("Receipt")
    for text in ["$120.50", NAME]:
        expect(page.get_by_role("article")).to_contain_text(text)
    page.emulate_media(media="print")
    expect(page.get_by_role("navigation")).to_be_hidden()
    expect(page.get_by_role("article")).to_be_visible()
    page.emulate_media(media="screen")

    follow(page, "Keys")
    see("Keys")
    expect(page.get_by_role("row", name="Purchasing agent")).to_contain_text("$49.00")
    enter(page, "link", "Purchasing agent")
    page.get_by_label("Cap").fill("75")
    tap_twice(page, "Save")
    see("Purchasing agent")
    expect(figure(page, "Cap")).to_have_text("$75.00")
    enter(page, "link", "Revoke")
    see("Revoke this key?")
    tap_twice(page, "Revoke the key")
    expect(page.get_by_role("status")).to_have_text("The key is revoked.")
    page.reload()
    expect(page.get_by_role("status")).to_have_count(0)
    expect(page.get_by_role("row", name="Purchasing agent")).to_contain_text("Revoked")
    enter(page, "button", "Sign out")
    expect(page.get_by_label("Your email address")).to_be_visible()


def test_a_subscriber_adds_a_watch_and_debugs_it(server, buyer, receiver, page, see):
    def pay():
        server.call("operator", f"/owner/buyers/{buyer}/payments", {"amount_usd": 5})

    def watch():
        [only] = server.call("operator", "/watches")["data"]
        return only

    follow(page, "Watches")
    enter(page, "link", "Add a watch")
    tab_to(page, page.get_by_label("URL"))
    page.keyboard.type(receiver.url)
    tab_to(page, page.locator("summary", has_text="Payment"))
    for key in ["Enter", "Tab", "Space"]:
        page.keyboard.press(key)
    page.get_by_text("Order, rate and headers").click()
    page.get_by_label("Most requests").fill("many")
    enter(page, "button", "Add the watch")
    expect(page.get_by_label("Most requests")).to_be_focused()
    expect(page.get_by_label("payment.*")).to_be_checked()
    see("Add a watch", "mistake")
    page.get_by_label("Most requests").fill("")
    tap_twice(page, "Add the watch")
    see("The watch is added")
    secret = page.locator(".secret").inner_text()
    page.reload()
    expect(page.locator(".secret")).to_have_text(secret)
    assert watch()["types"] == ["payment.*"]

    enter(page, "link", "Go to the watch")
    see("Watch", "new")
    enter(page, "button", "Ping")
    see("The receiver took the ping")
    expect(page.locator("pre")).to_have_text([REPLY, receiver.bodies[0]])
    receiver.status = 503
    enter(page, "button", "Ping again")
    see("The ping failed")

    pay()
    eventually("a failure", lambda: watch()["failing"])
    follow(page, "Overview")
    follow(page, receiver.url)
    see("Watch", "failing")
    enter(page, "link", "payment.received")
    see("payment.received")
    expect(page.get_by_role("row", name="HTTP 503")).to_contain_text(REPLY)
    page.get_by_text("The exact bytes").click()
    assert page.locator("details pre").inner_text() == receiver.bodies[-1]
    seq = json.loads(receiver.bodies[-1])["seq"]
    tap_twice(page, f"Skip event {seq}")
    expect(page.get_by_role("status")).to_contain_text("skipped")

    receiver.status, receiver.bodies = 200, []
    follow(page, receiver.url)
    enter(page, "link", "Replay since…")
    see("Replay")
    tap_twice(page, "Replay")
    expect(page.get_by_role("status")).to_contain_text("queued")
    eventually("the replay", lambda: receiver.bodies and not watch()["pending"])
    page.reload()
    expect(page.get_by_role("row", name="Delivered")).to_contain_text("2 attempts")
    assert len(receiver.bodies) == 1

    tap_twice(page, "Pause")
    expect(page.get_by_text("This watch is paused")).to_be_visible()
    pay()
    tap_twice(page, "Resume")
    eventually("what it missed", lambda: len(receiver.bodies) == 2)
    follow(page, "Edit")
    page.get_by_label("Description").fill("Books")
    see("Edit the watch")
    tap_twice(page, "Save")
    see("Watch")

    enter(page, "link", "Rotate the secret")
    see("Rotate the secret")
    tap_twice(page, "Rotate")
    see("The new secret")
    assert page.locator(".secret").inner_text() != secret
    assert len(server.call("operator", "/events?types=watch.rotated")["data"]) == 1
    follow(page, "Watches")
    see("Watches", "account")
    follow(page, receiver.url)
    enter(page, "link", "Delete")
    see("Delete this watch?")
    tap_twice(page, "Delete the watch")
    expect(page.get_by_role("status")).to_have_text("The watch is deleted.")
