"""From a stranger to a refunded job, with no operator until the refund."""

from playwright.sync_api import expect

from stripe_account.conftest import Account

ORDER = {
    "document": {"url": "https://example.com/lease.pdf", "name": "lease.pdf"},
    "to": "fr-CA",
    "max_usd": 49,
    "key": "the-lease",
}


def pay_at_checkout(person, stripe):
    """The stand-in's page is bare, so this pays what the session asks and goes where it says."""
    person.press("Pay with Stripe")
    person.page.wait_for_url(f"{stripe.url}/_config/pay/*")
    [form] = [it["form"] for it in stripe.heard("checkouts") if it["url"] == person.page.url]
    cents = int(form["line_items"][0]["price_data"]["unit_amount"])
    stripe.pay(cents, form["payment_intent_data"]["metadata"])
    person.page.goto(form["success_url"])


def refund_from_the_console(support, site, job):
    page = support.page
    page.goto(f"{site.url}/console")
    page.get_by_label("Operator key").fill(site.operator_key)
    support.press("Sign in")
    page.get_by_role("searchbox").fill(job)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Refund", exact=True).click()
    page.get_by_label("Reason").fill("A day late")
    support.press("Review")
    support.see("Refund a job")
    support.press("Refund $49.00")
    expect(page.get_by_role("status")).to_contain_text("The refund was made")


def test_a_stranger_connects_an_agent_that_is_topped_up_buys_a_job_and_is_refunded(
    site, api, stripe_url, new_person, start_agent
):
    person = new_person()
    person.sign_up(f"{site.url}/account")
    expect(person.page.get_by_role("button", name="Sign out")).to_be_visible()

    agent = start_agent("typescript")
    person.page.goto(agent.hear("authorize"))
    person.see("Connect an agent")
    agent.finish_connecting(person.consent("60"))

    refusal = agent.call("order_translation", ORDER)
    assert (refusal["code"], refusal["next"]["do"]) == ("funds_short", "hand_to_person")
    person.page.goto(refusal["next"]["url"])
    person.see("Add to your balance")
    pay_at_checkout(person, Account(stripe_url, f"{site.node_url}/processors/stripe"))
    person.see("Your balance covers the order")

    job = agent.call("order_translation", ORDER)["id"]
    worker = api("/owner/keys", {"role": "worker"})["secret"]
    claim = api("/work/claim", {}, worker)["data"][0]["id"]
    output = {"document": {"url": "https://example.com/bail.pdf", "name": "bail.pdf"}}
    api(f"/work/{claim}/complete", {"output": output}, worker)
    delivered = agent.call("get_job", {"id": job, "wait": 50})
    assert (delivered["output"], delivered["payment"]["charged_usd"]) == (output, 49)
    assert agent.call("order_translation", ORDER | {"key": "another"})["code"] == "cap_reached"

    refund_from_the_console(new_person(), site, job)
    assert agent.call("get_job", {"id": job})["payment"]["refunded_usd"] == 49
    balances = {it["account"]: it["cents"] for it in api("/owner/balances")["data"]}
    assert balances[f"buyer:{delivered['buyer']}"] == 4900
    person.page.goto(f"{site.url}/account/keys")
    expect(person.page.get_by_role("main")).to_contain_text("Example Agent (agent.example)")
