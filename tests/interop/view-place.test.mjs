// The page of `mcp-loupe view` keeps the reader's place, or says why it cannot.

import assert from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { call, opening, result, view } from "./browser.mjs";

const calls = (length) =>
  Array.from({ length }, (_, n) => call(n + 1, `${n % 2 ? "odd" : "even"}-${n}.`) + result(n + 1, "")).join("");

/** Starts another capture in the folder, and waits until it is listed. */
async function record({ page, file }, client) {
  writeFileSync(join(dirname(file), `${client}.jsonl`), opening(client));
  await page.getByRole("link", { name: client }).waitFor();
}

const hasFocus = (page, selector) =>
  page.waitForFunction((selector) => {
    const element = document.activeElement;
    return element.matches(selector) && getComputedStyle(element).outlineStyle !== "none";
  }, selector);

test("a reload and Back return to the view that was left", async (t) => {
  const viewed = await view(t, opening() + calls(1000));
  const { page, row } = viewed;
  await page.getByLabel("Search").fill("odd");
  await page.getByText("500 of").waitFor();
  await page.getByRole("button", { name: "Light or dark" }).click();
  await page.getByRole("grid").evaluate((table) => (table.scrollTop = 5200));
  await row("odd-411.").click();
  await row("odd-415.").click({ modifiers: ["Shift"] });
  await page.getByText("Exact bytes").click();
  await record(viewed, "newer");
  const isAsLeft = async () => {
    await page.locator("#parts").getByText('{"name":"odd-415."}').waitFor();
    await page.getByRole("button", { name: "Save 3 rows" }).waitFor();
    await page.waitForFunction(() => document.querySelector("#table").scrollTop === 5200);
    assert.equal(await page.getByLabel("Search").inputValue(), "odd");
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
  };
  await isAsLeft();
  await page.reload();
  await isAsLeft();
  await page.getByRole("link", { name: "newer" }).click();
  await row(/initialize\s*newer/).waitFor();
  await page.goBack();
  await isAsLeft();
});

test("a new recording is shown, unless a search is being typed", async (t) => {
  const viewed = await view(t, opening());
  const { page, row } = viewed;
  await row(/initialize\s*editor/).waitFor();
  await record(viewed, "second");
  await row(/initialize\s*second/).waitFor();
  await page.getByLabel("Search").fill("init");
  await record(viewed, "third");
  assert.equal(await page.getByLabel("Search").inputValue(), "init");
  assert.match(await page.title(), /^second/);
});

test("the focus stays, and can be seen", async (t) => {
  const viewed = await view(t, opening());
  const { page, row, file } = viewed;
  await row(/initialize\s*editor/).waitFor();
  await record(viewed, "second");
  await page.getByRole("button", { name: "Light or dark" }).focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("ArrowDown");
  appendFileSync(file, calls(1));
  await page.getByRole("link", { name: /editor.*2 requests/ }).waitFor();
  await hasFocus(page, "a[title='capture.jsonl']");
  await page.keyboard.press("Enter");
  await row("even-0").waitFor();
  await hasFocus(page, "a[aria-current=true][title='capture.jsonl']");
  await page.keyboard.press("Tab");
  await hasFocus(page, "[type=search]");
  await page.keyboard.press("ArrowDown");
  await page.locator("#parts").press("Escape");
  await hasFocus(page, "#table");
});

test("a capture that is gone, and a viewer that has stopped, are called that", async (t) => {
  const viewed = await view(t, opening() + calls(2));
  const { page, row, file, viewer } = viewed;
  await row("even-0").click();
  await record(viewed, "second");
  rmSync(file);
  await page.reload();
  await page.getByRole("alert").getByText('There is no capture "capture.jsonl"').waitFor();
  assert.ok(await page.getByRole("grid").isHidden());

  await page.getByRole("link", { name: "second" }).click();
  await row(/initialize\s*second/).click();
  await page.locator("#parts").getByText('"second"').waitFor();
  viewer.kill();
  await once(viewer, "exit");
  await row("notifications/initialized").click();
  await page.locator("#parts").getByText("view has stopped").waitFor();
});
