// The generated SDK against a server that sells tests/suites/browser/brand, which has a clock.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as sdk from "./lingua/dist/index.js";

const { operator } = JSON.parse(readFileSync(process.env.JOBLEDGER_CREDENTIALS, "utf8"));

test("only a clock's owner acts on it", async () => {
  const [buyer, seller] = [sdk.createClient(), sdk.createClient({ key: operator })];
  const { subject } = await buyer.jobs.order({ service: "docket", serial: "1", max_usd: 29 });
  const [{ id, url }] = (await buyer.subjects.get(subject)).clocks;
  const choice = { choice: "respond" };
  for (const act of [
    () => seller.clocks.ack(id),
    () => seller.clocks.satisfy(id),
    () => seller.clocks.choose(id, choice),
  ]) {
    const error = await act().catch((it) => it);
    assert.ok(error instanceof sdk.BlockedError);
    assert.deepEqual([error.code, error.body.next.url], ["needs_the_owner", url]);
  }
  assert.equal((await buyer.clocks.choose(id, choice)).status, "chosen");
});
