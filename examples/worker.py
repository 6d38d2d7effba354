"""A worker for the built-in brand's translation. It stands in for one by writing a short note.

    jobledger dev --no-simulate
    jobledger work --service translation -- python3 examples/worker.py

It runs once for each step: the work item is on standard input, and the output goes to standard
output. An exception fails the attempt, with the traceback as its reason.
"""

import json
import os
import sys
import urllib.parse
import urllib.request
from typing import Any


def store(job: str, name: str, content: bytes) -> dict[str, str]:
    """Puts a file for the job. The buyer can read it once it is delivered."""
    request = urllib.request.Request(
        f"{os.environ['JOBLEDGER_URL']}/jobs/{job}/files/{urllib.parse.quote(name, safe='')}",
        method="PUT",
        data=content,
        headers={"Authorization": f"Bearer {os.environ['JOBLEDGER_KEY']}"},
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        return {"url": json.load(response)["url"], "name": name}


def translate(item: dict[str, Any]) -> dict[str, Any]:
    document, language = item["input"]["document"], item["input"]["to"]
    text = f"{document['name']}, in {language}.\n"
    if item["note"]:
        text += f"Redone as asked: {item['note']}\n"
    # A name that starts with an underscore is for the ledger, and is not part of the output.
    return {"document": store(item["job"], f"{language}.txt", text.encode()), "_cost_usd": 0.12}


if __name__ == "__main__":
    json.dump(translate(json.load(sys.stdin.buffer)), sys.stdout)
