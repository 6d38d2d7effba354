"""An agent on the official Python client. conftest.py says what it reads and writes."""

import asyncio
import json
import os
import ssl
import sys
from typing import Any

import httpx2
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import (
    AuthorizationCodeResult,
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthToken,
)


class Storage:
    tokens: OAuthToken | None = None
    client: OAuthClientInformationFull | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.client = client_info


async def hear() -> Any:
    return json.loads(await asyncio.to_thread(sys.stdin.readline) or "null")


def say(**message: object) -> None:
    print(json.dumps(message, default=lambda model: model.model_dump()), flush=True)


async def send_the_person(url: str) -> None:
    say(authorize=url)


async def await_the_person() -> AuthorizationCodeResult:
    return AuthorizationCodeResult.model_validate(await hear())


async def main(url: str, metadata: object, document: str | None) -> None:
    kept = Storage()
    auth = OAuthClientProvider(
        url,
        OAuthClientMetadata.model_validate(metadata),
        kept,
        send_the_person,
        await_the_person,
        client_metadata_url=document,
    )
    trust = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
    async with (
        httpx2.AsyncClient(auth=auth, verify=trust, trust_env=False, timeout=None) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        say(tokens=kept.tokens)
        while call := await hear():
            if call["spoil"] and kept.tokens:
                kept.tokens.access_token += "0"
            result = await client.call_tool(**call["tool"])
            say(result=result.structured_content, tokens=kept.tokens)


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.argv[1])))
