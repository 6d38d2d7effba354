// The protocol's own conformance scenarios, less those that need tools made for the test.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { scratchFolder } from "./processes.mjs";

const UNDER_BOTH = ["tools-list", "resources-list", "prompts-list", "dns-rebinding-protection"];
const SCENARIOS = {
  "2025-11-25": [...UNDER_BOTH, "server-initialize", "ping"],
  "2026-07-28": [
    ...UNDER_BOTH,
    "caching",
    "http-header-validation",
    "sep-2164-resource-not-found",
    "server-stateless",
  ],
};
const NEED_FIXTURE_TOOLS = [
  "sep-2575-server-rejects-undeclared-capability",
  "sep-2575-missing-capability-http-400",
  "sep-2575-http-server-no-independent-requests-on-stream",
  "sep-2575-server-no-log-without-loglevel",
];

for (const [version, scenarios] of Object.entries(SCENARIOS)) {
  for (const scenario of scenarios) {
    test(`${scenario}, under ${version}`, () => {
      const results = scratchFolder();
      const target = ["--url", `${process.env.JOBLEDGER_URL}/mcp`, "--output-dir", results];
      const chosen = ["--scenario", scenario, "--spec-version", version];
      const ran = spawnSync("conformance", ["server", ...target, ...chosen], { encoding: "utf8" });
      const [file] = globSync(`${results}/*/checks.json`);
      assert.ok(file, ran.error ?? ran.stdout + ran.stderr);

      const checks = JSON.parse(readFileSync(file, "utf8"));
      const applying = checks.filter((check) => !NEED_FIXTURE_TOOLS.includes(check.id));
      assert.deepEqual(
        applying.filter((it) => ["FAILURE", "WARNING"].includes(it.status)),
        [],
      );
      assert.ok(applying.some((check) => check.status === "SUCCESS"));
    });
  }
}
