// The official conformance suite. Its exit status ignores warnings and unscored scenarios, so
// every check is read.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { listen, npmBin, run, scratch } from "./support.mjs";

const scenarios = { "2025-11-25": 30 + 3, "2026-07-28": 37 + 13 };

for (const [revision, count] of Object.entries(scenarios)) {
  test(`all ${count} scenarios of ${revision} pass without a warning`, async (t) => {
    const { dir, env } = scratch(t);
    const { url } = await listen(t, ["serve", "--testkit"], env);
    const results = join(dir, "results");
    const args = ["server", "--url", url, "--requirements", revision, "--output-dir", results];
    const suite = await run(npmBin("conformance"), args, { cwd: dir });

    const ran = readdirSync(results);
    const checks = ran.flatMap((name) => JSON.parse(readFileSync(join(results, name, "checks.json"))));
    const having = (...statuses) =>
      checks
        .filter(({ status }) => statuses.includes(status))
        .map(({ id, errorMessage }) => `${id}: ${errorMessage ?? ""}`);
    t.diagnostic(`${having("SUCCESS").length} checks passed; skipped: ${having("SKIPPED")}`);
    assert.deepEqual(having("FAILURE", "WARNING"), []);
    assert.equal(ran.length, count);
    assert.equal(suite.status, 0, suite.stdout);
  });
}
