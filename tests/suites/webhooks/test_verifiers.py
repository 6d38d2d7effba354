"""Other people's verifiers, as they ship, accept what the server sends."""

import collections
import json

import pytest
import stripe
from standardwebhooks import Webhook, WebhookVerificationError

from server import eventually


def assert_accepted(secret, headers, body):
    event = json.loads(body)
    assert Webhook(secret).verify(body, headers) == event
    constructed = stripe.Webhook.construct_event(body, headers["services-signature"], secret)
    assert (constructed.id, constructed.type) == (event["id"], event["type"])


def assert_refused(secret, headers, body):
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(body, headers)
    with pytest.raises(stripe.SignatureVerificationError):
        stripe.Webhook.construct_event(body, headers["services-signature"], secret)


def test_every_attempt_is_accepted_before_during_and_after_a_rotation(
    server, receiver, watch, order, awkward
):
    attempts = collections.Counter()

    def fail_twice(headers, body):
        attempts[headers["webhook-id"]] += 1
        return 500 if attempts[headers["webhook-id"]] <= 2 else 200

    def check_a_job(signing, retired):
        receiver.requests.clear()
        order()
        # job.ordered and job.delivered, three times each.
        eventually("every attempt", lambda: len(receiver.requests) == 6)
        for headers, body in receiver.requests:
            assert json.loads(body)["data"]["metadata"] == {"note": awkward}
            assert "🦀 👩‍👩‍👧 é <>& </script> \\\\ ".encode() in body
            for secret in signing:
                assert_accepted(secret, headers, body)
                assert_refused(secret, headers, body.replace(b"<>&", b"\\u003c>&"))
            for secret in retired:
                assert_refused(secret, headers, body)

    def rotate(fields):
        return server.call("buyer", f"/watches/{watch['id']}/rotate", fields)["secret"]

    receiver.answer = fail_twice
    first = watch["secret"]
    check_a_job(signing=[first], retired=[])
    second = rotate({})
    check_a_job(signing=[first, second], retired=[])
    third = rotate({"overlap_seconds": 0})
    check_a_job(signing=[third], retired=[second])


def test_a_retry_that_spans_a_rotation_is_accepted_with_either_secret(
    server, receiver, watch, order
):
    rotated = []

    def rotate_and_fail_once(headers, body):
        if rotated:
            return 200
        rotated.append(server.call("buyer", f"/watches/{watch['id']}/rotate", {})["secret"])
        return 500

    receiver.answer = rotate_and_fail_once
    order()
    eventually(
        "the job's last event",
        lambda: any(b"job.delivered" in body for _, body in receiver.requests),
    )
    assert receiver.requests[0][1] == receiver.requests[1][1]
    for headers, body in receiver.requests:
        assert_accepted(watch["secret"], headers, body)
    assert_accepted(rotated[0], *receiver.requests[-1])
