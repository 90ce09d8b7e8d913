// The music tools against a real Music Player Daemon, on loopback and with a null output.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { serve } from "./assistant-session.mjs";
import { scratch } from "./support.mjs";

const PASSWORD = "open-sesame";
const AWKWARD = `Rock'n'"Roll"\\`;
const LIBRARY = [
  ["blue.wav", "Blue", "Jazz"],
  [`it's "green".wav`, "Grün", "jazz"],
  ["sour.wav", "Sour", "Acid Jazz"],
  ["loud.wav", "Loud", AWKWARD],
];

function chunk(name, ...parts) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const head = Buffer.from(`${name}size`);
  head.writeUInt32LE(body.length, 4);
  return Buffer.concat([head, body, Buffer.alloc(body.length % 2)]);
}

/** A minute of 8-bit mono silence at 8 kHz, with tags. */
function wav(title, genre) {
  const format = Buffer.from("01000100401f0000401f000001000800", "hex");
  const tags = Object.entries({ INAM: title, IART: "Trio", IGNR: genre });
  const info = chunk("LIST", "INFO", ...tags.map(([name, text]) => chunk(name, text, "\0")));
  return chunk("RIFF", "WAVE", chunk("fmt ", format), info, chunk("data", Buffer.alloc(480_000, 128)));
}

async function freePort() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

/** The lines with which the daemon answers a command. */
async function ask(port, command) {
  const socket = connect(port, "127.0.0.1");
  await once(socket, "connect");
  socket.write(`password ${PASSWORD}\n${command}\n`);
  const lines = [];
  for await (const line of createInterface({ input: socket })) {
    if (lines.push(line) > 2 && /^(OK|ACK)/.test(line)) break;
  }
  socket.destroy();
  return lines.slice(2, -1);
}

async function startDaemon(t, home, port) {
  const daemon = spawn("mpd", ["--no-daemon", join(home, "mpd.conf")], { stdio: "ignore" });
  t.after(() => daemon.kill("SIGKILL"));
  await once(daemon, "spawn");
  // It gives no sign that it is ready, other than to answer.
  const isReady = async () =>
    (await ask(port, "stats")).includes(`songs: ${LIBRARY.length}`) &&
    !(await ask(port, "status")).some((line) => line.startsWith("updating_db"));
  while (!(await isReady().catch(() => false))) {
    assert.equal(daemon.exitCode, null, "mpd has ended");
    await setTimeout(50, undefined, { signal: t.signal });
  }
  return daemon;
}

test("music plays on a real mpd", { timeout: 120_000 }, async (t) => {
  const [{ dir: home, env }, port] = [scratch(t), await freePort()];
  mkdirSync(join(home, "music"));
  for (const [file, title, genre] of LIBRARY) writeFileSync(join(home, "music", file), wav(title, genre));
  writeFileSync(
    join(home, "mpd.conf"),
    `music_directory "${home}/music"
     db_file "${home}/database"
     bind_to_address "127.0.0.1"
     bind_to_address "${home}/socket"
     bind_to_address "@loupe-${port}"
     port "${port}"
     zeroconf_enabled "no"
     password "${PASSWORD}@read,add,control,admin"
     audio_output {
       type "null"
       name "silence"
     }\n`,
  );
  const call = serve(t, env, ["--mpd", `${PASSWORD}@127.0.0.1:${port}`]);
  const text = async (...args) => (await call(...args)).content[0].text;
  const assertDown = async () => {
    const { isError, content } = await call("now_playing");
    assert.ok(isError && content[0].text.includes(`(MPD) at 127.0.0.1:${port} is not available`));
  };

  await assertDown();
  const daemon = await startDaemon(t, home, port);
  assert.equal(await text("now_playing"), "Nothing is playing.");

  await t.test("a genre is played after what was queued", async () => {
    await ask(port, "add sour.wav");
    const reply = await text("play_music", { genre: " JAZZ " });
    assert.equal(reply, "Playing Jazz (2 of 2 tracks):\n1. Trio - Blue\n2. Trio - Grün");
    const titles = (await ask(port, "playlistinfo")).filter((line) => line.startsWith("Title"));
    assert.deepEqual(titles, ["Title: Sour", "Title: Blue", "Title: Grün"]);
    assert.equal(await text("now_playing"), "Playing: Trio - Blue");
  });

  await t.test("it pauses and resumes", async () => {
    assert.equal(await text("pause_music"), "Paused: Trio - Blue");
    assert.equal(await text("pause_music"), "Paused: Trio - Blue");
    assert.equal(await text("resume_music"), "Playing: Trio - Blue");
  });

  await t.test("a genre is only ever text", async () => {
    assert.match(await text("play_music", { genre: AWKWARD }), /1\. Trio - Loud$/);
    const { isError, content } = await call("play_music", { genre: 'polka"\nclear' });
    assert.ok(isError && content[0].text.endsWith(`Genres: Acid Jazz, Jazz, ${AWKWARD}, jazz.`));
    assert.ok((await ask(port, "status")).includes("playlistlength: 4"));
  });

  await t.test("a wrong password is reported and not repeated", async (t) => {
    const { content } = await serve(t, env, ["--mpd", `guess@${home}/socket`])("now_playing");
    assert.equal(content[0].text, `The Music Player Daemon (MPD) at ${home}/socket refused: incorrect password`);
  });

  await t.test("an abstract socket is reached", async (t) => {
    const { content } = await serve(t, env, ["--mpd", `${PASSWORD}@@loupe-${port}`])("now_playing");
    assert.equal(content[0].text, "Playing: Trio - Loud");
  });

  await t.test("tracks that cannot be played are not said to play", async () => {
    await ask(port, "disableoutput 0");
    for (const tool of [["play_music", { genre: "jazz" }], ["resume_music"]]) {
      const { isError, content } = await call(...tool);
      assert.ok(isError && /outputs are disabled/.test(content[0].text), content[0].text);
    }
    await ask(port, "enableoutput 0");
    rmSync(join(home, "music", "loud.wav"));
    const { isError, content } = await call("play_music", { genre: AWKWARD });
    assert.ok(isError && /Failed to decode/.test(content[0].text), content[0].text);
  });

  await t.test("it works again after a restart", async (t) => {
    daemon.kill();
    await once(daemon, "exit");
    await assertDown();
    await startDaemon(t, home, port);
    assert.match(await text("play_music", { genre: "acid jazz" }), /Sour$/);
  });
});
