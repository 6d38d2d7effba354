// Each refusal of each of the buyer's tools reaches the official client as a result. The client
// throws on a result that does not fit its tool's output schema, which would hide the reason.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { BINARY, scratchFolder, start } from "./processes.mjs";

const BRAND = fileURLToPath(new URL("brand", import.meta.url));
const bearer = (key) => ({ Authorization: `Bearer ${key}` });

/** A client, and a function that calls a tool with some headers for that call alone. */
async function connect(t, url, extra = {}) {
  const send = (to, init) =>
    fetch(to, { ...init, headers: { ...Object.fromEntries(new Headers(init.headers)), ...extra } });
  const client = new Client({ name: "suite", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", url), { fetch: send }));
  t.after(() => client.close());
  const { tools } = await client.listTools();
  const call = (name, args, headers = {}) => {
    extra = headers;
    return client.callTool({ name, arguments: args });
  };
  return { tools, call };
}

/** A sandbox, and a live server that uses the sandbox's database. */
async function startServers(t) {
  const data = scratchFolder();
  const dev = await start(["dev", "--port", "0", "--brand", BRAND, "--data", data]);
  t.after(dev.stop);
  const keys = JSON.parse(readFileSync(`${data}/credentials.json`, "utf8"));
  const database = {
    JOBLEDGER_DATABASE_URL: keys.database_url,
    JOBLEDGER_SECRET: keys.secret,
    JOBLEDGER_SCHEMA: "live",
  };
  const live = await start(["serve", "--listen", "127.0.0.1:0", "--brand", BRAND], database);
  t.after(live.stop);
  const printed = execFileSync(BINARY, ["bootstrap"], { env: { ...process.env, ...database } });
  const liveKey = await newBuyer(live.url, String(printed).match(/op_\w+/)[0], {}, {});
  return { dev, keys, live, liveKey };
}

async function post(url, key, body) {
  const init = { method: "POST", headers: bearer(key), body: JSON.stringify(body) };
  return (await fetch(url, init)).json();
}

/** The header with a new buyer's key. */
async function newBuyer(url, operator, buyer, key) {
  const { id } = await post(`${url}/owner/buyers`, operator, buyer);
  return bearer((await post(`${url}/owner/keys`, operator, { buyer: id, ...key })).secret);
}

/** Jobs in the states that refusals need, and the calls that each refusal takes. */
async function provocations(call, url, operator) {
  const answer = async (name, args, headers) => (await call(name, args, headers)).structuredContent;
  const settled = async (name, args) =>
    answer("get_job", { id: (await answer(name, { max_usd: 5, ...args })).id, wait: 50 });
  const delivered = await settled("order_note", { key: "used" });
  const asking = await settled("order_signed");
  const closed = await settled("order_signed");
  await answer("cancel_job", { id: closed.id });
  const accepted = await answer("accept_job", { id: (await settled("order_note")).id });

  // A buyer that has spent all that it may, and the id of the job that now asks it for more.
  const spent = async (buyer, key) => {
    const headers = await newBuyer(url, operator, buyer, key);
    const larger = { count: 5, max_usd: 5, metadata: { sandbox: "larger" } };
    const { id } = await answer("order_words", larger, headers);
    await answer("get_job", { id, wait: 50 }, headers);
    return [headers, id];
  };
  const [capped, cappedJob] = await spent({}, { cap_usd: 5 });
  const [short, shortJob] = await spent({ credit_limit_usd: 5 }, {});

  const full = await newBuyer(url, operator, {}, {});
  const last = await answer("order_signed", { max_usd: 5 }, full);
  const { next } = await answer("get_job", { id: last.id, wait: 50 }, full);
  await answer("send_job_message", { id: last.id, text: "Stored" }, full);
  const noRoom = { storage_limit_mib: 0, daily_storage_limit_mib: 0 };
  await post(`${url}/owner/buyers/${last.buyer}`, operator, noRoom);

  const noClock = delivered.id.replace("job_", "tc_");
  const paid = { max_usd: 5 };
  const order = (name, input) => [
    [name, "policy_invalid", { ...input, policy: { accept: "never" } }],
    [name, "not_found", { ...input, ...paid, test_clock: noClock }],
    [name, "cap_reached", { ...input, ...paid }, capped],
    [name, "funds_short", { ...input, ...paid }, short],
    [name, "quota_reached", { ...input, ...paid }, full],
  ];
  const id = accepted.id;
  const valid = {
    order_note: { ...paid, metadata: { other: true } },
    order_signed: paid,
    order_words: { ...paid, count: 1 },
    agree_job: { id, ...paid },
    send_back_job: { id, note: "Again" },
    set_job_policy: { id, accept: "auto" },
    send_job_signal: { id: closed.id, name: "paid" },
    send_job_message: { id, text: "Hello" },
    reissue_ask: { id: closed.next.arguments.ask },
    list_jobs: {},
  };
  const particular = [
    ...order("order_note"),
    ...order("order_signed"),
    ...order("order_words", { count: 1 }),
    ["agree_job", "cap_reached", { id: cappedJob, max_usd: 10 }, capped],
    ["agree_job", "funds_short", { id: shortJob, max_usd: 10 }, short],
    ["reorder_job", "cap_reached", { id: cappedJob, ...paid }, capped],
    ["reorder_job", "funds_short", { id: shortJob, ...paid }, short],
    ["reorder_job", "quota_reached", { id: last.id, ...paid }, full],
    ["set_job_policy", "quota_reached", { id: last.id, accept: "auto" }, full],
    ["send_job_signal", "quota_reached", { id: last.id, name: "paid" }, full],
    ["send_job_message", "quota_reached", { id: last.id, text: "Hello" }, full],
    ["reissue_ask", "quota_reached", { id: next.arguments.ask }, full],
    ["accept_job", "wrong_status", { id: closed.id }],
    ["accept_job", "needs_the_party", { id: asking.id }],
    ["send_back_job", "revisions_used", { id: delivered.id, note: "Again" }],
    ["set_job_policy", "policy_invalid", { id, accept: "never" }],
  ];
  return { valid: (name) => valid[name] ?? { id }, particular, noClock };
}

test("each refusal of each tool arrives as a result", async (t) => {
  const { dev, keys, live, liveKey } = await startServers(t);
  const { tools, call } = await connect(t, dev.url);
  const callLive = (await connect(t, live.url, liveKey)).call;
  const { valid, particular, noClock } = await provocations(call, dev.url, keys.operator);

  const nested = JSON.parse(`${'{"a":'.repeat(40)}1${"}".repeat(40)}`);
  const general = {
    input_invalid: (name) => call(name, { ...valid(name), surprise: 1 }),
    body_invalid: (name) => call(name, nested),
    version_unknown: (name) => call(name, valid(name), { "Services-Version": "1999-01-01" }),
    key_missing: (name) => callLive(name, valid(name)),
    not_live: (name) => callLive(name, { test_clock: noClock }, liveKey),
    key_invalid: (name) => call(name, valid(name), bearer("sk_test_0")),
    not_allowed: (name) => call(name, valid(name), bearer(keys.operator)),
    not_found: (name) => call(name, { ...valid(name), id: "nothing" }),
    key_reused: (name) => call(name, valid(name), { "Idempotency-Key": "used" }),
    wrong_status: (name) => call(name, valid(name)),
  };
  const check = (name, code, result) => {
    assert.deepEqual([name, result.isError, result.structuredContent.code], [name, true, code]);
    assert.ok(result.content[0].text.startsWith(`${code}: `));
  };
  for (const { name, outputSchema } of tools) {
    for (const code of outputSchema.oneOf.at(-1).properties.code.enum) {
      const own = particular.find(([tool, refusal]) => tool === name && refusal === code);
      if (own) {
        check(name, code, await call(name, own[2], own[3]));
      } else if (code === "key_missing" || code === "key_invalid") {
        // These come under HTTP 401, which a client takes as its cue to sign in.
        await assert.rejects(general[code](name), { code: 401, message: new RegExp(code) });
      } else if (code !== "api_error" && !isOutOfReach(name, code)) {
        assert.ok(general[code], `nothing provokes ${code} from ${name}`);
        check(name, code, await general[code](name));
      }
    }
  }

  await dev.stop();
  for (const { name } of tools) {
    check(name, "api_error", await callLive(name, valid(name), liveKey));
  }
});

/** A flood, and a reorder whose input was erased or whose Service was taken out of live mode. */
function isOutOfReach(name, code) {
  return code === "rate_limited" || (name === "reorder_job" && /wrong_status|not_live/.test(code));
}
