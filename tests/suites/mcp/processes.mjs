// Servers beside the one that the suite is run under.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const BINARY = process.env.JOBLEDGER_BIN ?? "jobledger";

const SCRATCH = mkdtempSync(join(tmpdir(), "jobledger-mcp-"));
// Under root, PostgreSQL runs as another user, who must be able to pass through.
chmodSync(SCRATCH, 0o711);
process.on("exit", () => rmSync(SCRATCH, { recursive: true, force: true, maxRetries: 5 }));

/**
 * A path for `--data`, which is removed when the process exits.
 * @returns {string}
 */
export function scratchFolder() {
  return join(SCRATCH, randomUUID());
}

/**
 * Runs `dev` or `serve`, until it prints its address.
 * @param {string[]} args
 * @param {Record<string, string>} variables
 * @returns {Promise<{ url: string, stop: () => Promise<unknown> }>}
 */
export async function start(args, variables = {}) {
  const env = { ...process.env, ...variables };
  const server = spawn(BINARY, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(server, "exit");
  for await (const line of createInterface({ input: server.stdout })) {
    const url = line.match(/http:\/\/\S+/)?.[0];
    if (url) {
      server.stdout.resume();
      const stop = () => {
        server.kill();
        return exited;
      };
      return { url, stop };
    }
  }
  throw new Error(`jobledger ${args[0]} stopped before it was ready`);
}
