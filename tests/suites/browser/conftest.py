"""A server, a mail server and Chromium with JavaScript off. SCREENSHOTS names a folder to fill."""

import email
import email.policy
import os
import queue
import re
import shutil
import socket
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller
from playwright.sync_api import expect, sync_playwright

from server import PATIENCE_SECONDS, Server

PHONE_WIDTH = 390
SCREENS = {
    "phone": {"viewport": {"width": PHONE_WIDTH, "height": 720}, "has_touch": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "dark": {"viewport": {"width": 320, "height": 640}, "color_scheme": "dark"},
}
expect.set_options(timeout=PATIENCE_SECONDS * 1000)

AXE = Path(__file__).parents[1] / "node_modules/axe-core/axe.min.js"
# With JavaScript off no timer fires, so axe gets a `setTimeout` that yields without one.
FIND_FAULTS = """async () => {
    const setTimeout = (then, ms) => { if (!ms) Promise.resolve().then(then); };
    %s;
    const { violations } = await axe.run({ preload: false, resultTypes: ["violations"] });
    return violations
        .filter(it => ["serious", "critical"].includes(it.impact))
        .flatMap(it => it.nodes.map(node => `${it.id}: ${node.html}\\n${node.failureSummary}`));
}"""


def check_page(page):
    """Fails on a serious or critical finding of axe-core, or if the page scrolls sideways."""
    page.wait_for_load_state()
    faults = page.evaluate(FIND_FAULTS % AXE.read_text())
    assert not faults, "\n".join([page.url, *faults])
    size = page.viewport_size
    for width in dict.fromkeys([PHONE_WIDTH, size["width"]]):
        page.set_viewport_size(size | {"width": width})
        wanted = page.evaluate("document.documentElement.scrollWidth")
        assert wanted <= width, f"{page.url} scrolls sideways at {width} px"


class Mailbox:
    def __init__(self):
        self.texts = queue.Queue()

    async def handle_DATA(self, _server, _session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.texts.put(message.get_content())
        return "250 OK"

    def next(self, pattern):
        return re.search(pattern, self.texts.get(timeout=PATIENCE_SECONDS))[0]


@pytest.fixture
def mailbox():
    mailbox = Mailbox()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    controller = Controller(mailbox, "127.0.0.1", port, ready_timeout=PATIENCE_SECONDS)
    controller.start()
    mailbox.url = f"smtp://127.0.0.1:{port}"
    yield mailbox
    controller.stop()


@pytest.fixture
def server(mailbox):
    flags = ["--no-simulate", "--brand", str(Path(__file__).with_name("brand"))]
    with Server(*flags, env={"JOBLEDGER_SMTP_URL": mailbox.url}) as server:
        yield server


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param


@pytest.fixture
def page(browser, server, screen):
    """Fails its test if a request leaves the server, refers to a token or breaks the policy."""
    with browser.new_context(java_script_enabled=False, **SCREENS[screen]) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        page, requests, messages = context.new_page(), [], []
        page.on("request", lambda it: requests.append((it.url, it.headers.get("referer", ""))))
        page.on("console", lambda it: messages.append(it.text))
        yield page
    assert requests
    assert not [it for it in requests if not it[0].startswith(server.url) or "?" in it[1]]
    assert not [it for it in messages if "Content Security Policy" in it]


@pytest.fixture
def see(page, screen):
    """Waits for a heading, and checks that the page is styled and passes `check_page`."""

    def see(heading, note=""):
        expect(page.get_by_role("heading", name=heading, exact=True)).to_be_visible()
        page.wait_for_load_state()
        expect(page.locator("header")).to_have_css("display", "flex")
        check_page(page)
        if folder := os.environ.get("SCREENSHOTS"):
            name = re.sub(r"\W+", "-", f"{screen} {heading} {note}".lower()).strip("-")
            page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)

    return see
