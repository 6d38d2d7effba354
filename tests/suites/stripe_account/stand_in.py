"""Runs localstripe on a free loopback port, with nothing on disk, and prints the port.

It adds what localstripe lacks: a fee on each charge, and a route that takes Checkout sessions.
`GET /_config/heard` lists those sessions, and the webhooks that were sent to that same path.
With `--live`, its events say that they are of live mode.
"""

import socket
import sys
from typing import Any

from aiohttp import web
from localstripe import resources, server  # type: ignore[import-untyped]

heard: dict[str, list[dict[str, Any]]] = {"checkouts": [], "webhooks": []}


class TransactionWithFee(resources.BalanceTransaction):  # type: ignore[misc]
    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        self.fee = 30 if self.type == "charge" else 0


def export_as_live(event: Any, *arguments: Any, **options: Any) -> Any:
    return resources.StripeObject._export(event, *arguments, **options) | {"livemode": True}


async def open_checkout(request: web.Request) -> web.Response:
    url = f"http://{request.host}/_config/pay/{len(heard['checkouts'])}"
    form = server.unflatten_data(await request.post())
    heard["checkouts"].append({"url": url, "form": form, "headers": dict(request.headers)})
    return web.json_response({"object": "checkout.session", "url": url})


async def show_checkout(_: web.Request) -> web.Response:
    return web.Response(text="Checkout")


async def hear(request: web.Request) -> web.Response:
    if request.method == "POST":
        signature = request.headers["Stripe-Signature"]
        heard["webhooks"].append({"body": await request.text(), "signature": signature})
    return web.json_response(heard)


if __name__ == "__main__":
    resources.Store.dump_to_disk = lambda _: None
    resources.BalanceTransaction = TransactionWithFee
    if "--live" in sys.argv:
        resources.Event._export = export_as_live
    server.app.router.add_post("/v1/checkout/sessions", open_checkout)
    server.app.router.add_get("/_config/pay/{number}", show_checkout)
    server.app.router.add_route("*", "/_config/heard", hear)
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    web.run_app(server.app, sock=listener, print=None)
