import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from server import ROOT, Server


class Receiver(ThreadingHTTPServer):
    """Keeps each request as (headers, body), and answers with the status that `answer` gives."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda headers, body: 200


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers["content-length"]))
        status = self.server.answer(headers, body)
        self.server.requests.append((headers, body))
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture(scope="session")
def quick_retries():
    return {"JOBLEDGER_WEBHOOK_RETRIES": ",".join(["100ms"] * 30)}


@pytest.fixture(scope="session")
def server(quick_retries):
    with Server(env=quick_retries) as server:
        yield server


@pytest.fixture
def watch(server, receiver):
    watch = server.call("buyer", "/watches", {"url": receiver.url, "types": ["job.*"]})
    yield watch
    server.call("buyer", f"/watches/{watch['id']}/pause", {})


@pytest.fixture
def awkward():
    """Text that JSON encoders write in different ways."""
    return '🦀 👩‍👩‍👧 é <>& </script> \\ \\\\n \\u0041 " / \n \u2028 \x7f'


@pytest.fixture
def order(server, awkward):
    """Orders a translation with awkward text in it, and gives the job's id."""
    document = {"url": "https://example.com/lease.pdf", "name": "🦀 <>& \\.pdf"}
    body = {"service": "translation", "document": document, "to": "fr-CA", "max_usd": 49}
    return lambda: server.call("buyer", "/jobs", body | {"metadata": {"note": awkward}})["id"]


@pytest.fixture(scope="session")
def example():
    """Gives the one block of code in a language on a page of the manual."""

    def example(page, language):
        text = (ROOT / "docs" / page).read_text()
        [code] = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        return code

    return example
