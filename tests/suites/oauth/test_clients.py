"""The official clients, from their first 401 to a revoked grant."""

import json

import pytest
from playwright.sync_api import expect

LANGUAGES = ["typescript", "python"]


def publish(site, metadata, name="client.json", **changes):
    url = f"https://localhost:{site.agent_port}/{name}"
    (site.documents / name).write_text(json.dumps(metadata | {"client_id": url} | changes))
    return url


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("way", ["none", "client_secret_basic", "client_secret_post", "document"])
def test_it_connects_refreshes_and_asks_again_once_revoked(
    site, api, person, metadata, start_agent, language, way
):
    if way == "document":
        # It would rather sign, as some hosted agents' documents say, and can do without.
        methods = {
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        }
        agent = start_agent(language, publish(site, metadata, **methods))
    else:
        agent = start_agent(language, token_endpoint_auth_method=way)
    person.sign_up(agent.hear("authorize"))
    expect(person.page.get_by_role("main")).to_contain_text("calls itself Example Agent")
    expect(person.page.get_by_text("Its name comes from")).to_have_count(int(way == "document"))
    first = agent.finish_connecting(person.consent("12.50"))
    assert agent.call("list_jobs", {})["data"] == []
    key = api("/owner/keys")["data"][0]
    assert (key["name"], key["cap_usd"]) == ("Example Agent (agent.example)", 12.5)

    assert agent.call("list_jobs", {}, spoil=True)["data"] == []
    assert agent.tokens["refresh_token"] != first["refresh_token"]

    api(f"/owner/keys/{key['id']}/revoke", {})
    agent.start_call("list_jobs", {})
    person.page.goto(agent.hear("authorize"))
    agent.tell(person.consent("1"))
    assert agent.hear("result")["data"] == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_it_connects_where_nginx_routes_only_the_prefix(site, person, start_agent, language):
    site.route_well_known(False)
    try:
        root = f"https://localhost:{site.port}/.well-known/oauth-authorization-server"
        assert person.page.goto(root).status == 404
        agent = start_agent(language)
        person.sign_up(agent.hear("authorize"))
        agent.finish_connecting(person.consent("1"))
        assert agent.call("list_jobs", {}, spoil=True)["data"] == []
    finally:
        site.route_well_known(True)


def test_the_guides_nginx_routes_the_documents_that_lie_outside_the_prefix(site, person):
    for path, field, value in [
        ("oauth-authorization-server", "issuer", site.url),
        ("oauth-authorization-server/shop", "issuer", site.url),
        ("oauth-protected-resource/shop/mcp", "resource", f"{site.url}/mcp"),
    ]:
        response = person.page.goto(f"https://localhost:{site.port}/.well-known/{path}")
        assert response.json()[field] == value


def test_a_document_that_cannot_be_used_is_refused_by_its_cause(site, person, metadata):
    other = publish(site, metadata)
    person.sign_up(f"{site.url}/oauth/authorize")
    person.see("This agent cannot be connected")
    (site.documents / "page.json").write_text("<p>Private</p>")
    for url, cause in [
        (publish(site, metadata, "copy.json", client_id=other), "is not its own URL"),
        (publish(site, metadata, "nameless.json", client_name=" "), "no client_name"),
        (publish(site, metadata, "large.json", padding="x" * 10240), "over 10240 bytes"),
        (publish(site, metadata, "slow.json"), "took over 5s"),
        (publish(site, metadata, "moved.json"), "answered 302"),
        (
            publish(site, metadata, "secret.json", token_endpoint_auth_method="client_secret_post"),
            "must be none",
        ),
        (other.replace("client", "missing"), "answered 404"),
        (other.replace("client", "page"), "not a client's metadata"),
        (other.replace("localhost", "127.0.0.1"), "certificate"),
    ]:
        assert person.page.goto(f"{site.url}/oauth/authorize?client_id={url}").status == 400
        expect(person.page.get_by_role("main")).to_contain_text(cause)
        expect(person.page.get_by_role("main")).not_to_contain_text("Private")


FROM_A_PAGE = """async ([url, token]) => {
    const headers = { "Content-Type": "application/json", "MCP-Protocol-Version": "2025-11-25" };
    const post = (to, body, more) =>
        fetch(to, { method: "POST", body: JSON.stringify(body), headers: { ...headers, ...more } });
    const read = async to => (await fetch(to, { headers })).json();
    const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "list_jobs" } };
    const challenge = (await post(url, call)).headers.get("WWW-Authenticate");
    const issuer = new URL((await read(challenge.split('"')[1])).authorization_servers[0]);
    const server = await read(
        new URL(`/.well-known/oauth-authorization-server${issuer.pathname}`, issuer));
    const answers = [
        await post(server.registration_endpoint, { redirect_uris: [location.href] }),
        await post(server.token_endpoint, {}),
        await post(url, call, { Authorization: `Bearer ${token}` }),
    ];
    return answers.map(it => it.status);
}"""


def test_a_client_in_another_sites_page_can_read_each_answer(site, person, start_agent):
    agent = start_agent("typescript")
    person.sign_up(agent.hear("authorize"))
    token = agent.finish_connecting(person.consent("1"))["access_token"]
    assert person.page.evaluate(FROM_A_PAGE, [f"{site.url}/mcp", token]) == [201, 400, 200]
