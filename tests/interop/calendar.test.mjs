// Generated calendars must give the events that Python's recurring-ical-events finds in them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { serve } from "./assistant-session.mjs";
import { here, python, scratch } from "./support.mjs";

const script = join(here, "calendar_cases.py");
const count = process.env.CALENDARS ?? "12";
const cases = JSON.parse(execFileSync(python, [script, count], { maxBuffer: 1 << 30 }));

for (const [seed, { ics, tz, days }] of cases.entries()) {
  test(`calendar ${seed}, seen from ${tz}`, async (t) => {
    const { dir, env } = scratch(t);
    writeFileSync(join(dir, "test.ics"), ics);
    const call = serve(t, env, ["--calendar", join(dir, "test.ics"), "--tz", tz]);
    assert.ok(Object.values(days).flat().length > 50);
    for (const [date, expected] of Object.entries(days)) {
      const { events, problems } = (await call("get_calendar_events", { date })).structuredContent;
      const found = events.map(({ title, start, end }) => `${title} ${start} ${end}`);
      assert.deepEqual({ date, problems, events: found.sort() }, { date, problems: [], events: expected.sort() });
    }
  });
}
