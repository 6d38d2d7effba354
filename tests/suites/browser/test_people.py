"""What parties and members do, in a real browser."""

import json
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from server import send

ORDER = {
    "service": "filing",
    "client": {"name": "Sam <script>alert(1)</script> Example", "email": "sam@example.com"},
    "mark": "NORTHWIND ROASTERS",
    "max_usd": 49,
}
CODE = r"\b\d{6}\b"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    assert download.value.suggested_filename == name
    return download.value.path().read_bytes()


def draft(server):
    claim = server.call("worker", "/work/claim", {})["data"][0]
    put = urllib.request.Request(
        f"{server.url}/jobs/{claim['job']}/files/application.html",
        data=b"<h1>The application</h1>",
        method="PUT",
        headers={"Authorization": f"Bearer {server.credentials['worker']}"},
    )
    with send(put) as file:
        output = {"output": {"document": json.load(file)}}
    server.call("worker", f"/work/{claim['id']}/complete", output)


def answer_by_keyboard(page, see):
    see("Your answers are needed")
    expect(page.get_by_text(ORDER["client"]["name"])).to_be_visible()
    for keys in ["Coffee beans\nand mugs", " "]:
        page.keyboard.press("Tab")
        page.keyboard.type(keys)
    for key in ["Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_role("alert")).to_have_text("This is needed.")
    expect(page.get_by_label("When did you first use it?")).to_be_focused()
    expect(page.get_by_label("What do you sell")).to_have_value("Coffee beans\nand mugs")
    see("Your answers are needed", "mistake")
    page.keyboard.type("March 2024")
    for key in ["Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    see("Your answers were sent")


def upload(page, see, photo):
    see("Your files are needed")
    for label, name, content in [("A photo", "café.jpg", photo), ("An early", "a.pdf", b"$12")]:
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        page.get_by_label(label).set_input_files(file)
    press(page, "Send files")
    see("Your files were sent")


def sign(page, see, mailbox):
    see("Read and sign")
    assert downloaded(page, "application.html") == b"<h1>The application</h1>"
    page.get_by_label("Type your full name").fill("Alex Example")
    page.keyboard.press("Enter")
    code = mailbox.next(CODE)
    expect(page.get_by_label("Code from your email")).to_be_focused()
    see("Read and sign", "code")
    page.get_by_label("Code from your email").fill(f"{(int(code) + 1) % 10**6:06}")
    press(page, "Sign")
    expect(page.get_by_role("alert")).to_contain_text("Tries left: 4")
    expect(page.get_by_label("Type your full name")).to_have_value("Alex Example")
    page.get_by_label("Code from your email").fill(code)
    page.keyboard.press("Enter")
    see("Signed")


def sign_in(page, see, server, mailbox):
    member = {"name": "Robin Example", "email": "robin@example.com", "credentials": ["attorney"]}
    server.call("owner", "/owner/members", member)
    page.goto(f"{server.url}/member/tasks")
    see("Sign in")
    page.get_by_label("Your email address").fill(member["email"])
    press(page, "Mail me a link")
    see("Check your email")
    page.goto(mailbox.next(r"http\S+"))
    see("Sign in", "link")
    press(page, "Sign in")
    see("Tasks")


def test_people_take_a_job_from_its_order_to_its_delivery(page, see, server, mailbox):
    job = f"/jobs/{server.call('buyer', '/jobs', ORDER)['id']}"
    photo = bytes(range(256)) * 30_000

    def open_next_link():
        page.goto(server.call("buyer", job)["next"]["url"])

    open_next_link()
    answer_by_keyboard(page, see)
    open_next_link()
    upload(page, see, photo)

    open_next_link()
    page.get_by_label("Expedited").check()
    see("Your decision is needed")
    press(page, "Confirm decision")
    see("Your decision was sent")

    open_next_link()
    see("Who acts next?")
    page.get_by_label("Their full name").fill("Alex Example")
    page.get_by_label("Their email address").fill("alex@example.com")
    press(page, "Name this person")
    see("You named who acts next")

    draft(server)
    open_next_link()
    sign(page, see, mailbox)

    open_next_link()
    page.get_by_label("I consent").check()
    see("Your consent is needed")
    press(page, "Continue")
    page.get_by_label("Code from your email").fill(mailbox.next(CODE))
    press(page, "Give consent")
    see("You gave your consent")

    open_next_link()
    see("Your permission is needed")
    page.get_by_label("I allow counsel to do this for 30 days").check()
    press(page, "Give permission")
    see("You gave permission")

    sign_in(page, see, server, mailbox)
    page.get_by_role("link", name="Check and attest").click()
    see("Check and attest")
    assert downloaded(page, "café.jpg") == photo
    press(page, "Attest")
    see("This task was completed")
    page.get_by_role("link", name="Back to your tasks").click()
    page.get_by_role("link", name="Review before delivery").click()
    see("Review before delivery")
    press(page, "Approve and deliver")
    see("This task was completed")
    assert server.call("buyer", job)["status"] == "delivered"

    press(page, "Sign out")
    see("Sign in")
    assert not page.context.cookies()


def test_a_replaced_link_says_so_and_its_successor_delegates_and_declines(page, see, server):
    job = server.call("buyer", "/jobs", ORDER)
    new = server.call("buyer", f"/asks/{job['next']['arguments']['ask']}/reissue", {})
    page.goto(job["next"]["url"])
    see("This link no longer works")

    page.goto(new["url"])
    page.get_by_text("Let an agent do this for you").click()
    press(page, "Make a key")
    expect(page.get_by_role("status")).to_contain_text("dlg_")
    page.get_by_text("Decline this request").click()
    see("A key for your agent")
    press(page, "Decline and end the order")
    see("You declined")
    assert server.call("buyer", f"/jobs/{job['id']}")["ended_because"] == "declined"


def test_a_buyer_raises_a_cap_and_the_refused_order_then_succeeds(page, see, server):
    buyer = server.call("operator", "/owner/buyers", {})["id"]
    caps = {"buyer": buyer, "cap_usd": 20, "max_cap_usd": 1500}
    server.credentials["capped"] = server.call("operator", "/owner/keys", caps)["secret"]
    with pytest.raises(urllib.error.HTTPError) as refusal:
        server.call("capped", "/jobs", ORDER)

    page.goto(json.load(refusal.value)["next"]["url"])
    page.get_by_label("New cap").fill("2000")
    press(page, "Raise the cap")
    expect(page.get_by_role("alert")).to_contain_text("at most $1,500")
    see("Raise your spending cap")
    page.get_by_label("New cap").fill("99.50")
    press(page, "Raise the cap")
    see("Your cap was raised")
    assert server.call("capped", "/jobs", ORDER)["status"] == "waiting"


def tap_twice(page, name):
    """Sends a form and drops its answer, as a browser does at a second tap, then sends it again."""

    def twice(route):
        send_first = urllib.request.Request(
            route.request.url, data=route.request.post_data_buffer, headers={"Accept": "text/html"}
        )
        send(send_first).close()
        route.continue_()

    page.route("**", twice, times=1)
    press(page, name)


def test_a_member_taps_twice_and_loses_no_text_with_their_session(page, see, server):
    server.call("buyer", "/jobs", {"service": "opinion", "max_usd": 49})
    member = server.call("owner", "/owner/members", {"name": "Robin Example"})["id"]

    def open_link(tab):
        tab.goto(server.call("owner", f"/owner/members/{member}/login", {})["url"])

    open_link(page)
    tap_twice(page, "Sign in")
    see("Tasks", "by due time")
    page.get_by_role("link", name="Do this step").click()
    page.get_by_label("Opinion").fill("The mark is free.\nFile it.")
    see("Do this step")
    page.context.clear_cookies()
    press(page, "Complete")
    see("Your session has ended")

    other_tab = page.context.new_page()
    open_link(other_tab)
    press(other_tab, "Sign in")
    expect(other_tab).to_have_url(page.url)
    press(page, "Send it again")
    see("This task was completed")
    [task] = server.call("owner", "/member/tasks?status=completed")["data"]
    closed_by = server.call("owner", f"/member/tasks/{task['id']}")["closed_by"]
    assert closed_by["output"] == {"opinion": "The mark is free.\nFile it."}

    other_tab.get_by_label("Opinion").fill("Second thoughts")
    press(other_tab, "Complete")
    expect(other_tab.get_by_role("heading", level=1)).to_have_text("This was not recorded")
    expect(other_tab.get_by_text("Second thoughts")).to_be_visible()
