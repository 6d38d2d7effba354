// The official client buys a translation. It checks each result against its tool's output schema,
// and throws on one that does not fit.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  ElicitRequestSchema,
  ResourceUpdatedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { BINARY, scratchFolder } from "./processes.mjs";

const SERVER = process.env.JOBLEDGER_URL;
const INPUT = { document: { url: "https://example.com/lease.pdf", name: "lease.pdf" }, to: "de" };
const PATIENT = { timeout: 120_000 };

const overStdio = (...flags) =>
  new StdioClientTransport({ command: BINARY, args: ["mcp", ...flags] });
const TRANSPORTS = {
  HTTP: () => new StreamableHTTPClientTransport(new URL("/mcp", SERVER)),
  "stdio, relayed": () => overStdio("--url", SERVER),
  "stdio, with its own ledger": () => overStdio("--data", scratchFolder()),
};

async function connect(t, transport, capabilities = {}) {
  const client = new Client({ name: "suite", version: "1" }, { capabilities });
  const errors = [];
  client.onerror = (error) => errors.push(error);
  t.after(async () => {
    const seen = [...errors];
    await client.close();
    assert.deepEqual(seen, []);
  });
  await client.connect(transport, PATIENT);
  await client.listTools();
  return client;
}

async function call(client, name, args, options) {
  const result = await client.callTool({ name, arguments: args }, undefined, {
    ...PATIENT,
    ...options,
  });
  assert.equal(result.isError, false, result.content[0].text);
  return result.structuredContent;
}

for (const [name, transport] of Object.entries(TRANSPORTS)) {
  test(`it buys a translation by following next, over ${name}`, async (t) => {
    const client = await connect(t, transport());
    assert.equal(client.getServerVersion().name, "lingua");
    assert.match(client.getInstructions(), /order_translation/);
    const prompt = await client.getPrompt({ name: "buy_translation", arguments: { to: "de" } });
    assert.match(prompt.messages[0].content.text, /Ask me for: document/);

    let answer = await call(client, "order_translation", INPUT);
    assert.equal(answer.type, "OFFER");
    while (answer.next) {
      answer = await call(client, answer.next.tool, answer.next.arguments);
    }
    assert.deepEqual([answer.status, answer.payment.charged_usd], ["accepted", 49]);

    const uri = `job://${answer.id}`;
    assert.ok((await client.listResources()).resources.some((it) => it.uri === uri));
    assert.deepEqual(JSON.parse((await client.readResource({ uri })).contents[0].text), answer);
    await call(client, "send_job_message", { id: answer.id, text: "Thank you" });
    assert.equal((await call(client, "list_job_messages", { id: answer.id })).data.length, 1);
    assert.equal((await call(client, "reorder_job", { id: answer.id })).type, "OFFER");
  });
}

const NEVER_DONE = { ...INPUT, max_usd: 49, metadata: { sandbox: "late" } };

for (const name of ["HTTP", "stdio, relayed"]) {
  test(`it hears progress while it waits, over ${name}`, async (t) => {
    const client = await connect(t, TRANSPORTS[name]());
    const { id } = await call(client, "order_translation", NEVER_DONE);
    let canceling;
    const onprogress = () => {
      canceling ??= call(client, "cancel_job", { id });
    };
    assert.equal(
      (await call(client, "get_job", { id, wait: 50 }, { onprogress })).status,
      "canceled",
    );
    await canceling;
  });
}

test("it hears of a change to a job that it subscribed to", async (t) => {
  const client = await connect(t, overStdio("--url", SERVER));
  const { id } = await call(client, "order_translation", NEVER_DONE);
  const update = new Promise((resolve) =>
    client.setNotificationHandler(ResourceUpdatedNotificationSchema, resolve),
  );
  await client.subscribeResource({ uri: `job://${id}` });
  await call(client, "cancel_job", { id });
  assert.equal((await update).params.uri, `job://${id}`);
});

test("it is asked to open the buyer's ask, at a URL with no token", async (t) => {
  const client = await connect(t, overStdio("--url", SERVER), { elicitation: { url: {} } });
  const elicited = new Promise((resolve) =>
    client.setRequestHandler(ElicitRequestSchema, (request) => {
      resolve(request.params);
      return { action: "accept" };
    }),
  );
  const { id } = await call(client, "order_filed_translation", { ...INPUT, max_usd: 1000 });
  const { next } = await call(client, "get_job", { id, wait: 50 });
  const { mode, url } = await elicited;
  assert.deepEqual([mode, url], ["url", `${SERVER}/a/${next.arguments.ask}/open`]);
});
