// An agent on the official TypeScript client. conftest.py says what it reads and writes.

import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

/** @import { OAuthClientProvider } from "@modelcontextprotocol/sdk/client/auth.js" */
/** @import { OAuthClientInformationMixed, OAuthTokens } from "@modelcontextprotocol/sdk/shared/auth.js" */

const { url, metadata, document } = JSON.parse(process.argv[2]);
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const hear = async () => JSON.parse((await lines.next()).value ?? "null");
const say = (/** @type {unknown} */ message) => console.log(JSON.stringify(message));

/** @type {{ client?: OAuthClientInformationMixed, tokens?: OAuthTokens, verifier: string }} */
const kept = { verifier: "" };
const state = randomUUID();

/** @type {OAuthClientProvider} */
const authProvider = {
  redirectUrl: metadata.redirect_uris[0],
  clientMetadata: metadata,
  clientMetadataUrl: document ?? undefined,
  state: () => state,
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void Object.assign(kept, { client }),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void Object.assign(kept, { tokens }),
  invalidateCredentials: () => void Object.assign(kept, { tokens: undefined }),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void Object.assign(kept, { verifier }),
  redirectToAuthorization: (authorize) => say({ authorize }),
};

/** @type {StreamableHTTPClientTransport} */
let transport;

/**
 * Does `work`, and again once the person has agreed if it needs that.
 * @template T
 * @param {() => Promise<T>} work
 * @returns {Promise<T>}
 */
async function authorized(work) {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof UnauthorizedError)) throw error;
    const answer = await hear();
    if (answer.state !== state) throw new Error("the state came back changed");
    await transport.finishAuth(answer.code);
    return work();
  }
}

const client = await authorized(async () => {
  const client = new Client({ name: "suite", version: "1" });
  transport = new StreamableHTTPClientTransport(new URL(url), { authProvider });
  await client.connect(transport);
  await client.listTools();
  return client;
});
say({ tokens: kept.tokens });

for (let call = await hear(); call; call = await hear()) {
  if (call.spoil && kept.tokens) kept.tokens.access_token += "0";
  const result = await authorized(() => client.callTool(call.tool));
  say({ result: result.structuredContent, tokens: kept.tokens });
}
await client.close();
