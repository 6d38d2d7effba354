"""A live deployment, a person in Chromium, and agents on the official clients.

An agent is a process that speaks in lines of JSON. It says `authorize` when it needs the person,
and hears the query that they came back with. Then it hears calls, and says each one's `result`.
SCREENSHOTS names a folder to fill.
"""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import uuid
from pathlib import Path
from queue import Queue
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

import pytest
from aiosmtpd.controller import Controller
from playwright.sync_api import expect, sync_playwright

from browser.conftest import PHONE_WIDTH, Mailbox, check_page
from oauth.deployment import AGENT_APP_HOST, AGENT_HOST, Deployment, certify, free_port
from server import PATIENCE_SECONDS, Server
from stripe_account.conftest import SECRET, http

HERE = Path(__file__).parent
PROGRAMS = {
    "typescript": ["node", HERE / "agent.mjs"],
    "python": [sys.executable, HERE / "agent.py"],
}


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    certify(folder)
    return folder


@pytest.fixture(scope="session")
def mailbox(folder):
    """Takes mail only after STARTTLS."""
    mailbox, port = Mailbox(), free_port()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    options = {"tls_context": tls, "require_starttls": True, "ready_timeout": PATIENCE_SECONDS}
    controller = Controller(mailbox, "127.0.0.1", port, **options)
    controller.start()
    mailbox.url = f"smtp://localhost:{port}?tls=required"
    yield mailbox
    controller.stop()


@pytest.fixture(scope="session")
def stripe_url():
    command = [sys.executable, HERE.parent / "stripe_account/stand_in.py", "--live"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def site(folder, mailbox, stripe_url):
    # `dev` is here only for its database.
    with Server("--no-simulate") as dev:
        env = dev.env | {
            "JOBLEDGER_DATABASE_URL": dev.credentials["database_url"],
            "JOBLEDGER_SECRET": dev.credentials["secret"],
            "JOBLEDGER_SCHEMA": "live",
            "JOBLEDGER_SMTP_URL": mailbox.url,
            "JOBLEDGER_MAIL_FROM": "no-reply@example.com",
            "JOBLEDGER_STRIPE_KEY": "sk_live_suite",
            "JOBLEDGER_STRIPE_WEBHOOK_SECRET": SECRET,
            "JOBLEDGER_STRIPE_URL": stripe_url,
        }
        with Deployment(folder, env) as site:
            site.start()
            yield site


@pytest.fixture
def api(site):
    """Gets a path, or posts a body to it, through nginx and with the operator's key."""

    def api(path, body=None, key=site.operator_key):
        response = http.request(
            "GET" if body is None else "POST",
            site.url + path,
            json=body,
            headers={"Authorization": f"Bearer {key}"},
            verify=site.folder / "ca.pem",
        )
        assert response.ok, response.text
        return response.json()

    return api


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install chromium, or name it in CHROMIUM"
    rules = ", ".join(f"MAP {host} 127.0.0.1" for host in [AGENT_HOST, AGENT_APP_HOST])
    with sync_playwright() as playwright:
        flags = ["--no-proxy-server", f"--host-resolver-rules={rules}"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


class Person:
    """Someone new, on a phone."""

    def __init__(self, page, mailbox):
        self.page, self.mailbox = page, mailbox
        self.email = f"{uuid.uuid4().hex[:8]}@example.com"

    def see(self, heading, note=""):
        expect(self.page.get_by_role("heading", name=heading, exact=True)).to_be_visible()
        check_page(self.page)
        if folder := os.environ.get("SCREENSHOTS"):
            name = re.sub(r"\W+", "-", f"oauth {heading} {note}".lower()).strip("-")
            self.page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)

    def press(self, button):
        self.page.get_by_role("button", name=button, exact=True).click()

    def sign_up(self, url):
        """From a page that asks them to, by the mailed link."""
        self.page.goto(url)
        self.page.get_by_label("Your email address").fill(self.email)
        self.press("Mail me a link")
        self.page.goto(self.mailbox.next(r"https://\S+"))
        self.press("Open my account")

    def consent(self, cap):
        self.page.get_by_label("How much this agent may spend").fill(cap)
        self.press("Connect")
        return self.answer()

    def answer(self):
        """What the agent's site was told."""
        expect(self.page.get_by_role("heading", name="Back at the agent")).to_be_visible()
        return dict(parse_qsl(urlsplit(self.page.url).query))


@pytest.fixture
def new_person(browser, mailbox):
    def new_person():
        phone = {"viewport": {"width": PHONE_WIDTH, "height": 720}, "has_touch": True}
        # Chromium takes no authority from a file. The clients and the nodes check the certificate.
        context = browser.new_context(ignore_https_errors=True, **phone)
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        return Person(context.new_page(), mailbox)

    yield new_person
    for context in browser.contexts:
        context.close()


@pytest.fixture
def person(new_person):
    return new_person()


class Agent:
    def __init__(self, command, env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process, self.lines = subprocess.Popen(command, env=env, **pipes), Queue()
        Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.put(json.loads(line))
        self.lines.put({"exited": self.process.wait()})

    def hear(self, name):
        message = self.lines.get(timeout=PATIENCE_SECONDS)
        assert name in message, message
        self.tokens = message.get("tokens")
        return message[name]

    def tell(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def finish_connecting(self, answer):
        self.tell(answer)
        return self.hear("tokens")

    def start_call(self, name, arguments, spoil=False):
        """With `spoil`, its access token is one that the server refuses, as if it had expired."""
        self.tell({"tool": {"name": name, "arguments": arguments}, "spoil": spoil})

    def call(self, name, arguments, spoil=False):
        self.start_call(name, arguments, spoil)
        return self.hear("result")


@pytest.fixture
def metadata(site):
    return {
        "client_name": "Example Agent",
        "redirect_uris": [f"{site.agent_site}/callback"],
        "grant_types": ["authorization_code", "refresh_token"],
        "token_endpoint_auth_method": "none",
    }


@pytest.fixture
def start_agent(site, metadata):
    agents, authority = [], str(site.folder / "ca.pem")
    env = os.environ | {"NODE_EXTRA_CA_CERTS": authority, "SSL_CERT_FILE": authority}

    def start_agent(language, document=None, **changes):
        settings = {"url": f"{site.url}/mcp", "metadata": metadata | changes, "document": document}
        agents.append(Agent([*PROGRAMS[language], json.dumps(settings)], env))
        return agents[-1]

    yield start_agent
    for agent in agents:
        agent.process.kill()
