"""The page where a clock's owner acts, in a real browser."""

from playwright.sync_api import expect


def test_a_buyer_enters_a_key_acknowledges_and_chooses(page, see, server):
    server.call("buyer", "/jobs", {"service": "docket", "serial": "97123456", "max_usd": 29})
    [clock] = server.call("buyer", "/clocks")["data"]
    page.goto(clock["url"])
    see("A deadline needs its owner")
    page.get_by_label("API key").fill(server.credentials["buyer"])
    page.keyboard.press("Enter")
    see(clock["label"])

    page.get_by_role("button", name="Acknowledge it").click()
    expect(page.get_by_text("It has been acknowledged")).to_be_visible()
    page.get_by_label("Extend").check()
    page.get_by_label("Note").fill("The client needs a month.")
    page.get_by_role("button", name="Record this choice").click()
    see("Chosen: Extend")
    assert server.call("buyer", f"/clocks/{clock['id']}")["note"] == "The client needs a month."
