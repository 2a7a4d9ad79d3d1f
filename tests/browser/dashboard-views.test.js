// Targets, clients, settings, the console and signing in.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { promisify } from "node:util";

import {
  button,
  hasFocus,
  link,
  openDashboard,
  setting,
  shows,
  subscriber,
} from "./dashboard-helpers.js";
import { startGateway } from "./harness/index.js";

const KEY = "an-admin-key-for-tests";
const SECRET = "a-secret-of-at-least-thirty-two-bytes";
const MARKUP = '<img src=x id="injected"><b>&amp;';
const guarded = { args: ["--api-key", KEY], settings: `auth.jwt_secret = "${SECRET}"` };

function token(user, subscribe) {
  const claims = { sub: user, exp: Math.floor(Date.now() / 1000) + 600, fanwire: { subscribe } };
  const text = [{ alg: "HS256", typ: "JWT" }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${text}.${createHmac("sha256", SECRET).update(text).digest("base64url")}`;
}

async function enter(field, text) {
  await field.fill(text);
  await field.press("Enter");
}

const signIn = (page, key) => enter(page.getByLabel("Admin key"), key);
const search = (page, text) => enter(page.getByRole("searchbox"), text);

test("targets are found by text or by glob, and a long list says that it is cut", async (t) => {
  const gateway = await startGateway(t);
  const stock = Array.from({ length: 120 }, (_, index) => `stock.${index}`);
  await subscriber(t, gateway, [...stock, "news", "seats[a+b]"]);
  await subscriber(t, gateway, ["news"]);
  const { page } = await openDashboard(t, gateway, "#targets");

  await shows(page, "#targets-results", "The first 100 of 122 targets");
  await shows(page, "#targets-results tbody", /^news channel 2 /);
  await link(page, "Show up to 1,000").click();
  await shows(page, "#targets-results", /^122 targets/);
  await search(page, " [a+b] ");
  await shows(page, "#targets-results tbody", /^seats\[a\+b\] channel 1$/);
  await search(page, "stock.11?");
  await shows(page, "#targets-results", /^10 targets/);
  await search(page, "nothing");
  await shows(page, "#targets-results", "No target matches");
  await page.goBack();
  await shows(page, "#targets-results", /^10 targets/);
});

test("prefixes are counted over all targets, not over those listed", async (t) => {
  const gateway = await startGateway(t);
  const numbered = (prefix, length) => Array.from({ length }, (_, index) => prefix + index);
  await subscriber(t, gateway, [...numbered("cart:", 125), ...numbered("stock.", 375)]);
  const { page } = await openDashboard(t, gateway, "#targets");
  await shows(page, "#targets-prefixes", "stock.* 375 · 75% cart:* 125 · 25%");
});

test("a client is found by its user, and disconnected only after a confirmation", async (t) => {
  const gateway = await startGateway(t, guarded);
  const ann = await subscriber(t, gateway, ["a"], token("ann", ["a"]));
  const bob = await subscriber(t, gateway, ["a"], token("bob", ["a"]));
  const { page } = await openDashboard(t, gateway, "#clients");
  await signIn(page, KEY);

  await button(page, `Disconnect ${ann.id}`).click();
  await page.keyboard.press("Escape");
  await search(page, "bo");
  await shows(page, "#clients-results", /^1 client.* bob WebSocket 1 /);
  await button(page, `Disconnect ${bob.id}`).click();
  await button(page, "Disconnect").click();

  assert.equal((await bob.closed()).code, 4003);
  await shows(page, "#clients-departures", "Disconnected 1");
  assert.deepEqual(await gateway.publish("a", "", { Authorization: `Bearer ${KEY}` }), {
    receivers: 1,
  });
});

test("names, users and payloads are shown as text", async (t) => {
  const gateway = await startGateway(t, guarded);
  await subscriber(t, gateway, [MARKUP], token(MARKUP, ["*"]));
  const { page } = await openDashboard(t, gateway, "#targets");
  await signIn(page, KEY);
  await shows(page, "#targets-results", MARKUP);
  await link(page, "Clients").click();
  await page.getByRole("button", { name: "Disconnect" }).click();
  await shows(page, "dialog", MARKUP);
  await button(page, "Cancel").click();

  await link(page, "Console").click();
  await enter(page.locator("#subscribe input"), MARKUP);
  await shows(page, "#log", `Subscribed to channel "${MARKUP}"`);
  await gateway.publish(MARKUP, MARKUP, { Authorization: `Bearer ${KEY}` });
  await shows(page, "#log pre", MARKUP);
  assert.equal(await page.locator("#injected, b").count(), 0);
});

test("an invalid change is refused whole, naming the field and keeping what was typed", async (t) => {
  const gateway = await startGateway(t, { env: { FANWIRE_LIMITS__MAX_PAYLOAD: "2MiB" } });
  const { page } = await openDashboard(t, gateway, "#settings");
  const live = async (name) => (await gateway.request("/v1/admin/config"))[name].value;
  await shows(page, "#settings-fixed", "limits.max_payload 2MiB environment");

  await setting(page, "routes.batch.timeout").fill("soon");
  await enter(setting(page, "routes.publish.max_active"), "2.000");
  await shows(page, "#settings-outcome", "Nothing was changed. routes.publish.max_active");
  await enter(setting(page, "routes.publish.max_active"), " 2,000 ");
  await shows(page, "#settings-outcome", "Nothing was changed. routes.batch.timeout");
  await hasFocus(page, '[name="routes.batch.timeout"][aria-invalid=true]');
  assert.equal(await live("routes.publish.max_active"), 1024);

  await setting(page, "routes.user_percent").fill("10");
  await enter(setting(page, "routes.batch.timeout"), "500 ms");
  await shows(page, "#settings-outcome", "Applied 3 changes, until restart");
  assert.equal(await live("routes.user_percent"), 10);
  assert.equal(await live("routes.publish.max_active"), 2000);
  assert.equal(await live("routes.batch.timeout"), "500ms");

  const settings = await page.locator("#settings-keep pre").innerText();
  const next = await startGateway(t, { settings });
  assert.equal((await next.stats()).routes.publish.max_active, 2000);
});

test("the console works with no set-up, and shows payloads exactly", async (t) => {
  const gateway = await startGateway(t);
  const { page, errors } = await openDashboard(t, gateway);
  await link(page, "Open the console").click();
  await button(page, "Subscribe").click();
  await shows(page, "#log", 'Subscribed to channel "demo"');
  await button(page, "Publish").click();
  await shows(page, "#log pre", '{"hello":"world"}');
  await shows(page, "#log", "1 receiver");

  const payload = `{"z":"it's $HOME","1":12345678901234567890}`;
  await page.getByLabel("Payload").fill(payload);
  await promisify(execFile)("sh", ["-c", await page.locator("#curl").textContent()]);
  await shows(page, "#log pre", payload);
  await gateway.publish("demo", new Uint8Array([255, 0]));
  await shows(page, "#log", "binary, in base64 /wA=");

  await button(page, 'Unsubscribe from channel "demo"').click();
  await button(page, "Publish").click();
  await shows(page, "#log", "0 receivers");
  assert.deepEqual(errors, []);
});

test("the console keeps the newest lines of a flood, and tells of a gap", async (t) => {
  const gateway = await startGateway(t);
  const { page } = await openDashboard(t, gateway, "#console");
  await button(page, "Subscribe").click();
  await shows(page, "#log", "Subscribed");
  const batch = Array.from({ length: 1000 }, (_, index) => ({ channel: "demo", data: [index] }));
  await gateway.request("/v1/publish", { method: "POST", body: JSON.stringify(batch) });
  await shows(page, "#log pre", /^\[999\] .* \[800\]$/);
  await shows(page, "#log-skipped", "801 dropped");

  await gateway.restart();
  await shows(page, "#log", 'Messages to channel "demo" may be missing');
});

test("the key is asked for, explained when wrong, kept for the tab and never in a URL", async (t) => {
  const gateway = await startGateway(t, guarded);
  const { page, requests } = await openDashboard(t, gateway, "#console");
  await signIn(page, `“${KEY}”`);
  await shows(page, "#key-error", "curly quote");
  await signIn(page, token("ann", []));
  await shows(page, "#key-error", /admin/i);
  await signIn(page, ` Bearer ${KEY} `);
  await shows(page, "#status", "Ready");

  await page.reload();
  await button(page, "Subscribe").click();
  await shows(page, "#log", "Subscribed");
  await enter(page.getByLabel("Key or token"), token("ann", ["news"]));
  await button(page, "Subscribe").click();
  await shows(page, "#log li:first-child .bad", "demo");

  await button(page, "Sign out").click();
  await hasFocus(page, "#key");
  assert.deepEqual(
    [...requests, page.url()].filter((url) => url.includes(KEY)),
    [],
  );
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
});
