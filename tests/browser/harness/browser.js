// The system's Chromium, launched once for each test file.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";

import { chromium } from "playwright-core";

import { PATIENCE_MS, until } from "./until.js";

const OFFLINE_FLAGS = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-quic",
  "--disable-sync",
  "--no-first-run",
  // A page that reaches for another host fails at once, and its request is still recorded.
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

let browser;
after(async () => (await browser)?.close());

function launch() {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? candidates.find((path) => existsSync(path));
  if (!executablePath) throw new Error("chromium is not on PATH. Run tests/run, or set CHROMIUM.");
  return chromium.launch({ executablePath, args: ["--disable-gpu", ...OFFLINE_FLAGS] });
}

/**
 * Opens `url` in a fresh profile, with Playwright's context `options`. Beside the page, it gives two
 * growing lists: every URL requested, and every uncaught or console error.
 */
export async function openPage(t, url, options = {}) {
  browser ??= launch();
  const context = await (await browser).newContext(options);
  t.after(() => context.close());
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const [requests, errors] = [[], []];
  context.on("request", (request) => requests.push(request.url()));
  page.on("websocket", (socket) => requests.push(socket.url()));
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error") errors.push(`${message.text()} (${message.location().url})`);
  });
  await page.goto(url);
  return { page, requests, errors };
}

/** Opens the browser's own WebSocket in `page`, and records what happens to it. */
export async function openSocket(page, url) {
  const handle = await page.evaluateHandle((address) => {
    const record = { socket: new WebSocket(address), texts: [] };
    record.socket.onmessage = ({ data }) => record.texts.push(data);
    record.socket.onclose = ({ code, reason, wasClean }) =>
      (record.close = { code, reason, wasClean });
    return record;
  }, url);

  /** Every frame so far, as it arrived. */
  const texts = () => handle.evaluate((record) => record.texts);
  return {
    texts,
    send: (command) =>
      handle.evaluate((record, text) => record.socket.send(text), JSON.stringify(command)),
    /** Waits for at least `count` frames of a type, and gives all of that type. */
    frames: (type, count = 1) =>
      until(
        async () => `${count} "${type}" among: ${(await texts()).join(" ").slice(0, 2000)}`,
        async () => {
          const found = (await texts())
            .map((text) => JSON.parse(text))
            .filter((frame) => frame.type === type);
          return found.length >= count && found;
        },
      ),
    /** Waits for the close event, and gives its `{ code, reason, wasClean }`. */
    closed: () => until("the socket to close", () => handle.evaluate((record) => record.close)),
  };
}
