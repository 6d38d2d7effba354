"""The consent page in a browser."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def agent(person, start_agent):
    """One that waits for `person`, who is at its consent page."""
    agent = start_agent("typescript")
    person.sign_up(agent.hear("authorize"))
    person.see("Connect an agent")
    return agent


def test_it_works_by_keyboard_after_a_reload(site, api, person, agent):
    page = person.page
    page.reload()
    page.emulate_media(color_scheme="dark")
    person.see("Connect an agent", "dark")
    page.keyboard.press("Tab")
    page.keyboard.type("2000000000\n")
    expect(page.get_by_role("alert")).to_contain_text("$1,000,000,000")
    person.see("Connect an agent", "too much")
    expect(page.get_by_role("spinbutton")).to_be_focused()
    expect(page.get_by_role("spinbutton")).to_have_value("2000000000")
    page.keyboard.press("Control+a")
    page.keyboard.type("20\n")
    answer = person.answer()
    assert answer["iss"] == site.url
    agent.finish_connecting(answer)
    assert api("/owner/keys")["data"][0]["cap_usd"] == 20


def test_cancel_needs_no_amount_and_gives_nothing(api, person, agent):
    head = api("/jobs")["head_seq"]
    for key in ["Tab", "Tab", "Tab", "Enter"]:
        person.page.keyboard.press(key)
    answer = person.answer()
    assert (answer["error"], answer.get("code")) == ("access_denied", None)
    assert api("/jobs")["head_seq"] == head


def test_a_double_tap_connects_once(api, person, agent):
    page, before, posts = person.page, api("/owner/keys?limit=100")["data"], []

    def lose_the_first_answer(route):
        posts.append(route.request.post_data)
        if len(posts) > 1:
            return route.continue_()
        assert route.fetch(max_redirects=0).status == 303
        route.fulfill(status=204)

    page.route("**/oauth/authorize?*", lose_the_first_answer)
    page.get_by_role("spinbutton").fill("20")
    with page.expect_response(lambda response: response.status == 204):
        page.get_by_role("button", name="Connect").tap(no_wait_after=True)
    page.get_by_role("button", name="Connect").tap()
    agent.finish_connecting(person.answer())
    assert posts == [posts[0]] * 2
    assert len(api("/owner/keys?limit=100")["data"]) == len(before) + 1


def test_it_is_not_shown_in_a_frame(site, person, agent):
    page, consent = person.page, person.page.url
    # On the same host, so that the frame would have the person's cookie.
    page.goto(f"https://localhost:{site.agent_port}/done")
    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.set_content(f'<iframe src="{consent}"></iframe>')
    expect(page.frame_locator("iframe").get_by_role("spinbutton")).to_have_count(0)


def test_the_longest_name_fits_and_a_local_address_is_warned_of(site, person, start_agent):
    local = [f"https://localhost:{site.agent_port}/callback"]
    agent = start_agent("typescript", client_name="W" * 60, redirect_uris=local)
    person.sign_up(agent.hear("authorize"))
    person.see("Connect an agent", "local")
    expect(person.page.get_by_role("main")).to_contain_text("localhost is this device")
