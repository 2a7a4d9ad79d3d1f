import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";

import { openPage, openSocket, startGateway, until } from "./harness/index.js";

const README = readFileSync(new URL("../../README.md", import.meta.url), "utf8");

/** The README's first match for `pattern`, with the test's port for the default one. */
function fromReadme(pattern, gateway) {
  const text = README.match(pattern)?.[1] ?? "";
  assert.match(
    text,
    /(127\.0\.0\.1|localhost):8080\b/,
    `${pattern} finds no use of the default address`,
  );
  return text.replaceAll(":8080", `:${gateway.port}`);
}

/** Text and objects alike, in a form that does not depend on how JSON was spaced. */
function compact(value) {
  return (typeof value === "string" ? value : JSON.stringify(value ?? null)).replace(/\s/g, "");
}

test("the README's quick start brings a message to the browser's console", async (t) => {
  const gateway = await startGateway(t);
  const { page } = await openPage(t, `${gateway.url}/docs`);
  const logged = [];
  page.on("console", (message) => logged.push(...message.args().map((arg) => arg.jsonValue())));

  // REPL mode is what the developer tools' console uses.
  const devtools = await page.context().newCDPSession(page);
  const expression = fromReadme(/^```js\r?\n(.*?)^```/ms, gateway);
  const pasted = await devtools.send("Runtime.evaluate", { expression, replMode: true });
  assert.equal(pasted.exceptionDetails, undefined);

  // A second subscriber learns what the README publishes.
  const witness = await openSocket(page, `${gateway.socketUrl}/v1/subscribe?channel=news`);
  await until("both subscriptions", async () => (await gateway.stats()).broker.subscriptions === 2);
  const curl = fromReadme(/^(curl (?:.*\\\r?\n)*.*)/m, gateway);
  const { stdout } = await promisify(execFile)("bash", ["-c", curl]);
  assert.deepEqual(JSON.parse(stdout), { receivers: 2 });

  const [{ data }] = await witness.frames("message");
  assert.notEqual(data, "");
  const shown = async () => (await Promise.all(logged)).map(compact).join("\n");
  await until(
    async () => `${compact(data)} in the console, which shows: ${await shown()}`,
    async () => (await shown()).includes(compact(data)),
  );
});
