"""What an operator does in the console, in a real browser."""

import csv
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from conftest import check_page
from playwright.sync_api import expect

from server import Server, eventually

ORDER = {
    "service": "translation",
    "document": {"url": "https://example.com/lease.pdf", "name": "lease.pdf"},
    "to": "fr-CA",
    "max_usd": 49,
}
KEY = "PO-7 <b>rush</b>"

SECTIONS = "Overview Jobs Buyers Keys Payments Feed Reports Balances Statement Watches Tasks Clocks"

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
        receiver.failing = None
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


def enter(page):
    """A key press waits for nothing, and the page that it leaves may look like the next."""
    with page.expect_navigation():
        page.keyboard.press("Enter")


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    enter(page)


def tab_to(page, control):
    expect(control).to_be_visible()
    page.wait_for_load_state()
    for _ in range(80):
        page.keyboard.press("Tab")
        if control.evaluate("it => it === document.activeElement"):
            return
    pytest.fail(f"the keyboard does not reach {control}")


def key_in(page, role, name, text=""):
    """Reaches a control by the keyboard alone, and types into it or presses it."""
    tab_to(page, page.get_by_role(role, name=name).first)
    page.keyboard.type(text)
    enter(page)


def tap_twice(page, name):
    """Sends a form and drops its answer, as a browser does at a second tap, then sends it again."""

    def twice(route):
        route.fetch(max_redirects=0)
        route.continue_()

    # Or a stylesheet that is still on its way would be what is sent twice.
    page.wait_for_load_state()
    page.route("**", twice, times=1)
    with page.expect_navigation():
        press(page, name)


def delivered(server, **fields):
    job = server.call("buyer", "/jobs", ORDER | fields)["id"]
    eventually("a charge", lambda: server.call("buyer", f"/jobs/{job}")["status"] == "delivered")
    return job


def figure(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def test_an_operator_finds_a_job_replays_a_webhook_and_downloads_a_statement(
    server, receiver, page, see
):
    sign_in(page, server, "/console")
    for section in SECTIONS.split():
        follow(page, section)
        see(section, "empty")

    job = delivered(server, key=KEY)
    server.call("operator", f"/owner/jobs/{job}/refund", {"amount_usd": 10.05})
    follow(page, "Overview")
    see("Overview")
    expect(figure(page, "Net revenue")).to_have_text("$38.95")
    assert max(it.bounding_box()["height"] for it in page.locator("rect.charged").all()[-2:]) > 100

    follow(page, "Jobs")
    see("Jobs")
    search(page, KEY)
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
    page.get_by_label("Time zone").select_option("Asia/Tokyo")
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.suggested_filename == "statement-revenue-translation-Asia-Tokyo.csv"
    lines = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [it["balance_usd"] for it in lines] == ["0.00", "49.00", "38.95", "38.95"]
    page.get_by_label("Month").select_option(index=1)
    press(page, "Show")
    expect(page.get_by_text("00:00, in Asia/Tokyo")).to_be_visible()

    follow(page, "Buyers")
    follow(page, "Sandbox buyer")
    see("Sandbox buyer")
    press(page, "Sign out")
    see("Sign in to the console")


@pytest.mark.parametrize("screen", ["phone"])
def test_support_refunds_by_keyboard_and_a_second_tap_or_a_reload_does_no_more(server, page, see):
    job = delivered(server, key="PO-7")
    sign_in(page, server, "/console")
    key_in(page, "searchbox", "Search", "PO-7")
    key_in(page, "link", "Refund")
    see("Refund a job")
    key_in(page, "textbox", "Amount", "10,05")
    expect(page.get_by_label("Amount")).to_be_focused()
    see("Refund a job", "mistake")
    page.keyboard.press("Control+A")
    page.keyboard.type("10.05")
    tab_to(page, page.get_by_label("Reason"))
    page.keyboard.type("A day late")
    key_in(page, "button", "Review")
    expect(figure(page, "To refund")).to_have_text("$10.05")
    see("Refund a job", "confirm")
    page.reload()
    key_in(page, "button", "Refund $10.05")
    expect(page.get_by_role("status")).to_contain_text("The refund was made")
    see("Timeline", "refunded")
    page.reload()
    expect(page.get_by_role("status")).to_have_count(0)
    expect(page.get_by_role("row", name="payment.refunded")).to_contain_text("A day late")

    follow(page, "Refund")
    expect(page.get_by_label("Amount")).to_have_value("38.95")
    press(page, "Review")
    # What is left of a double tap on Review passes through a button that has just appeared.
    confirm = page.get_by_role("button", name="Refund $38.95")
    confirm.evaluate("it => { it.style.animationDuration = '1000s' }")
    expect(confirm).to_have_css("pointer-events", "none")
    press(page, "Change")
    page.get_by_label("Amount").fill("$1")
    press(page, "Review")
    tap_twice(page, "Refund $1.00")
    expect(figure(page, "Refunded")).to_have_text("$11.05")

    follow(page, "Reply")
    page.get_by_label("Message").fill("Sorry.\nIt is refunded.")
    see("Reply to the buyer")
    press(page, "Review")
    tap_twice(page, "Send the reply")
    follow(page, "End")
    page.get_by_label("Reason").fill("The wrong language")
    press(page, "Review")
    server.call("operator", f"/owner/jobs/{job}/refund", {"amount_usd": 0.95})
    press(page, "End it and return $37.95")
    expect(page.get_by_role("alert")).to_contain_text("$37 back, not $37.95")
    press(page, "Review")
    see("End a job", "confirm")
    tap_twice(page, "End it and return $37.00")
    expect(figure(page, "Refunded")).to_have_text("$49.00")
    [message] = server.call("buyer", f"/jobs/{job}/messages")["data"]
    assert message["text"] == "Sorry.\nIt is refunded."
    assert server.call("buyer", f"/jobs/{job}")["ended_message"] == "The wrong language"

    follow(page, "Erase")
    see("Erase a job")
    press(page, "Erase it for good")
    expect(page.get_by_text("content was erased")).to_be_visible()


@pytest.mark.parametrize("screen", ["dark"])
def test_support_looks_after_a_buyer_from_its_page(server, receiver, page, see):
    details = {"name": "Example Translations Ltd", "email": "accounts@example.com"}
    buyer = server.call("operator", "/owner/buyers", details)["id"]
    server.call("operator", "/owner/buyers", {"name": "Example Filings"})
    key = server.call("operator", "/owner/keys", {"buyer": buyer, "name": "Agent", "cap_usd": 200})
    server.credentials["buyer"] = key["secret"]
    delivered(server)
    server.call("buyer", "/watches", {"url": receiver.url, "types": ["job.ended"]})
    sign_in(page, server, "/console")
    search(page, "nobody")
    see("Nothing was found")
    search(page, "example")
    see("Search")
    search(page, details["email"])

    follow(page, "Record a payment")
    page.get_by_label("Amount").fill("1,250")
    page.get_by_label("Reference").fill("wire 7")
    see("Record a payment")
    press(page, "Review")
    see("Record a payment", "confirm")
    tap_twice(page, "Record $1,250.00")
    see("Payment received")
    follow(page, details["name"])
    see(details["name"])
    expect(figure(page, "Balance")).to_have_text("$1,201.00")
    assert page.evaluate(LOST_CELLS) == 0

    search(page, "wire 7")
    follow(page, "Void")
    press(page, "Review")
    see("Void a payment")
    press(page, "Void $1,250.00")
    expect(page.get_by_role("status")).to_contain_text("is void")
    paid = {"amount_usd": 100, "reference": "wire 8"}
    server.call("operator", f"/owner/buyers/{buyer}/payments", paid)
    search(page, "wire 8")
    follow(page, "Record money paid back")
    expect(page.get_by_label("Amount")).to_have_value("100.00")
    see("Record money paid back")
    press(page, "Review")
    tap_twice(page, "Record $100.00")
    see("Money paid back")
    follow(page, "Payments")
    see("Payments")
    follow(page, details["name"])
    for link, heading, button, news in [
        ("Suspend", "Suspend a buyer", "Suspend this buyer", "is suspended"),
        ("Lift the suspension", "Lift a suspension", "Lift the suspension", "is lifted"),
        ("Revoke Agent", "Revoke a key", "Revoke this key", "is revoked"),
    ]:
        follow(page, link)
        see(heading)
        press(page, button)
        expect(page.get_by_role("status")).to_contain_text(news)
    follow(page, "Erase")
    press(page, "Erase it for good")
    expect(page.get_by_role("alert")).to_contain_text("once it is closed")
    see("Erase a buyer")


@pytest.mark.parametrize("screen", ["desktop"])
def test_finance_reads_the_reports_in_its_zone_and_reconciles_an_upload(server, page, see):
    delivered(server)
    server.call("buyer", "/jobs", ORDER | {"metadata": {"sandbox": "manual"}})
    saver = server.call("operator", "/owner/buyers", {"name": "Example Filings"})["id"]
    paid = {"amount_usd": 1200, "fee_usd": 35.1, "reference": "wire 7"}
    server.call("operator", f"/owner/buyers/{saver}/payments", paid)
    reader = {"role": "operator", "read_only": True}
    server.credentials["operator"] = server.call("operator", "/owner/keys", reader)["secret"]
    sign_in(page, server, "/console/reports")
    follow(page, "Change the time zone")
    see("Time zone")
    tab_to(page, page.get_by_label("Time zone"))
    page.keyboard.type("Tokyo")
    key_in(page, "button", "Use this zone")
    for report, total in [
        ("Trial balance", "$1,298.00"),
        ("Revenue by Service", "$13.90"),
        ("Aged receivables", "$98.00"),
        ("Prepaid balances", "$1,200.00"),
        ("Open holds", "$49.00"),
    ]:
        follow(page, report)
        see(report)
        expect(page.get_by_label("Time zone")).to_have_value("Asia/Tokyo")
        expect(page.get_by_role("row", name="Total").get_by_role("cell").last).to_have_text(total)
        assert page.evaluate(LOST_CELLS) == 0
    with page.expect_download() as download:
        press(page, "Download CSV")
    [hold] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert hold["amount_usd"] == "49.00"

    def upload(content):
        file = {"name": "bank.csv", "mimeType": "text/csv", "buffer": content}
        page.get_by_label("The processor’s report").set_input_files(file)
        press(page, "Reconcile")

    follow(page, "Reconcile")
    see("Reports", "reconcile")
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Column of the fee").fill("Cut")
    upload(b"a" * (20 << 20))
    expect(page.get_by_role("alert")).to_contain_text("over 4 MiB")
    expect(page.get_by_label("Column of the fee")).to_have_value("Cut")
    page.get_by_label("Column of the fee").clear()
    upload(b'Id;Sum\nwire 7;1.200\nwire 8;"5"\n')
    page.get_by_label("Column of the reference").fill("Id")
    page.get_by_label("Column of the amount").fill("Sum")
    press(page, "Reconcile")
    expect(page.get_by_role("alert")).to_contain_text("“Point” for 1.200, or “Comma” for 1200")
    see("Reports", "ambiguous")
    page.get_by_label("Before the cents").select_option("comma")
    tap_twice(page, "Reconcile")
    see("It does not reconcile: 1 unexplained")
    page.reload()
    expect(page.get_by_role("row", name="wire 8")).to_contain_text("Missing in the ledger")
    page.get_by_label("Column of the amount").focus()
    enter(page)
    see("It does not reconcile: 1 unexplained", "again")
    follow(page, "Overview")
    expect(page.locator("footer")).to_contain_text("Asia/Tokyo")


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
        check_page(page)

        page.get_by_label("Events").first.select_option("payment.charged")
        press(page, "Show")
        expect(page.get_by_text("No such event")).to_be_visible()
        server.call("buyer", "/jobs", ORDER)
        expect(page.get_by_role("row").nth(1)).to_contain_text("Price charged")
        expect(page.get_by_role("row")).to_have_count(2)
