"""Schemathesis hooks that take generated calls past the door: the right key, and ids that exist."""

import itertools
import json
import os
import zlib
from pathlib import Path
from typing import Any

import schemathesis

FOLDER = Path(os.environ["FUZZ_FOLDER"])
SEEDED = json.loads((FOLDER / "seeded.json").read_text())
# One generated id or key in this many is left as it is, so that those are tried too.
UNKNOWN_EVERY = 5
CALLS = itertools.count()


def make_real(fields: Any) -> None:
    if not isinstance(fields, dict):
        return
    for name, value in fields.items():
        if name == "wait" and isinstance(value, int | float | str) and value:
            fields[name] = 0.01
        elif isinstance(value, str) and (ids := SEEDED["ids"].get(value.split("_")[0])):
            pick = zlib.crc32(value.encode(errors="replace"))
            if pick % UNKNOWN_EVERY or any(value[-32:] in key for key in SEEDED["keys"].values()):
                fields[name] = ids[pick % len(ids)]


@schemathesis.hook
def before_call(context: Any, case: Any, kwargs: Any) -> None:
    operation, call = case.operation.definition.raw["operationId"], next(CALLS)
    for fields in (case.path_parameters, case.query, case.body):
        make_real(fields)
    if call % 2 and isinstance(case.body, dict):
        case.body |= SEEDED["fitting"].get(operation, {})
    # Generated keys repeat so often that most calls would end as key_reused.
    if call % UNKNOWN_EVERY and case.headers.get("Idempotency-Key"):
        case.headers["Idempotency-Key"] = str(call)
    if key := SEEDED["keys"].get(operation):
        case.headers["Authorization"] = f"Bearer {key}"
    elif token := SEEDED["links"].get(str(case.path_parameters.get("id"))):
        case.query["t"] = token


@schemathesis.hook
def after_call(context: Any, case: Any, response: Any) -> None:
    if response.status_code < 300:
        (FOLDER / f"{case.operation.definition.raw['operationId']}.succeeded").touch()
