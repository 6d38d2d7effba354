"""What an operator does in the console, in a real browser."""

import csv
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from server import Server, eventually

ORDER = {
    "service": "translation",
    "document": {"url": "https://example.com/lease.pdf", "name": "lease.pdf"},
    "to": "fr-CA",
    "max_usd": 49,
}
KEY = "PO-7 <b>rush</b>"

LOST_CELLS = """[...document.querySelectorAll("tbody td:not(:empty)")]
    .filter(it => !it.checkVisibility() || it.getBoundingClientRect().right > innerWidth).length"""


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(503 if event["job"] == self.server.failing else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        receiver.url = f"http://127.0.0.1:{receiver.server_port}/"
        threading.Thread(target=receiver.serve_forever).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture
def server():
    with Server(env={"JOBLEDGER_WEBHOOK_RETRIES": "1s,1s"}) as server:
        yield server


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def sign_in(page, server, path):
    page.goto(server.url + path)
    page.get_by_label("Operator key").fill(server.credentials["operator"])
    press(page, "Sign in")


def figure(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def test_an_operator_finds_a_job_replays_a_webhook_and_downloads_a_statement(
    server, receiver, page, see
):
    sign_in(page, server, "/console")
    for section in ["Overview", "Jobs", "Feed", "Balances", "Statement", "Watches", "Tasks"]:
        follow(page, section)
        see(section, "empty")

    job = server.call("buyer", "/jobs", ORDER | {"key": KEY})["id"]
    eventually("a charge", lambda: server.call("buyer", f"/jobs/{job}")["status"] == "delivered")
    server.call("operator", f"/owner/jobs/{job}/refund", {"amount_usd": 10.05})
    follow(page, "Overview")
    see("Overview")
    expect(figure(page, "Net revenue")).to_have_text("$38.95")
    assert max(it.bounding_box()["height"] for it in page.locator("rect.charged").all()[-2:]) > 100

    follow(page, "Jobs")
    page.get_by_role("searchbox").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Show all jobs")).to_be_visible()
    follow(page, f"job_…{job[-8:]}")
    see("Timeline")
    for name, amount in [("Held", "$0.00"), ("Charged", "$49.00"), ("Refunded", "$10.05")]:
        expect(figure(page, name)).to_have_text(amount)
    expect(figure(page, "Key")).to_have_text(KEY)
    expect(page.get_by_role("row", name="payment.refunded")).to_contain_text("$10.05")
    expect(
        page.get_by_role("row", name="job.ordered").get_by_text("Sandbox buyer").first
    ).to_be_visible()
    assert page.evaluate(LOST_CELLS) == 0

    # A delivery fails for good only while others succeed.
    server.call("buyer", "/jobs", ORDER | {"metadata": {"sandbox": "manual"}})
    receiver.failing = job
    settings = {"url": receiver.url, "types": ["job.ordered"], "after": 0}
    watch = f"/watches/{server.call('buyer', '/watches', settings)['id']}"
    eventually("a failure", lambda: server.call("buyer", watch)["failed"])
    receiver.failing = None
    follow(page, "Watches")
    see("Watches")
    follow(page, receiver.url)
    failed = page.get_by_role("row", name="Failed")
    expect(failed).to_contain_text("3 attempts")
    see("Watch")
    failed.get_by_role("button", name="Replay").click()
    expect(page.get_by_role("status")).to_contain_text("queued")
    eventually("the replay", lambda: not server.call("buyer", watch)["pending"])
    page.reload()
    expect(page.get_by_role("status")).to_have_count(0)
    expect(page.get_by_role("row", name="Delivered")).to_have_count(2)

    follow(page, "Balances")
    see("Balances")
    follow(page, "Revenue: translation")
    see("Statement")
    expect(figure(page, "Closing balance")).to_have_text("$38.95")
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.suggested_filename == "statement-revenue-translation-Asia-Tokyo.csv"
    lines = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [it["balance_usd"] for it in lines] == ["0.00", "49.00", "38.95", "38.95"]
    press(page, "Last month")
    expect(page.get_by_text("00:00, in Asia/Tokyo")).to_be_visible()

    follow(page, "Buyers")
    follow(page, "Sandbox buyer")
    see("Sandbox buyer")
    press(page, "Sign out")
    see("Sign in to the console")


def test_a_long_brand_name_leaves_sign_out_on_the_screen(server, page, see):
    sign_in(page, server, "/console")
    page.locator(".brand").evaluate(
        "it => it.textContent = 'harrington-whitfield-and-sons'.repeat(2)"
    )
    see("Overview", "long name")
    expect(page.get_by_role("button", name="Sign out")).to_be_in_viewport(ratio=1)


def test_the_feed_follows_the_log_and_catches_up_after_a_pause(server, browser):
    with browser.new_context() as context:
        page = context.new_page()
        sign_in(page, server, "/console/feed")
        expect(page.get_by_role("status")).to_have_text("Live")
        server.call("operator", "/owner/buyers", {"name": KEY})
        expect(page.get_by_role("row").nth(1)).to_contain_text(KEY)

        press(page, "Pause")
        expect(page.get_by_role("status")).to_have_text("Paused")
        server.call("operator", "/owner/buyers", {"name": "Meanwhile"})
        press(page, "Resume")
        expect(page.get_by_role("row").nth(1)).to_contain_text("Meanwhile")
