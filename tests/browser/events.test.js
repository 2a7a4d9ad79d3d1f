// /v1/events, read by the browser's own EventSource.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  JWT_SECRET,
  openPage,
  signToken,
  startGateway,
  startProxy,
  startRedis,
  until,
} from "./harness/index.js";

const RULE = '[[history]]\nprefix = "stock."\n';

async function listen(t, pageOrigin, url) {
  const { page } = await openPage(t, `${pageOrigin}/healthz`);
  await page.evaluate((address) => {
    window.events = [];
    window.source = new EventSource(address);
    window.source.onmessage = ({ data, lastEventId }) => window.events.push({ data, lastEventId });
  }, url);
  const events = () => page.evaluate(() => window.events);
  return {
    events,
    /** Waits for at least `count` frames of a type, and gives all of that type. */
    frames: (type, count = 1) =>
      until(
        async () => `${count} "${type}" among ${JSON.stringify(await events())}`,
        async () => {
          const frames = (await events()).map(({ data }) => JSON.parse(data));
          const found = frames.filter((frame) => frame.type === type);
          return found.length >= count && found;
        },
      ),
    gaveUp: () => page.waitForFunction(() => window.source.readyState === EventSource.CLOSED),
  };
}

test("every kind of payload arrives whole, one frame in each event", async (t) => {
  const gateway = await startGateway(t);
  const source = await listen(t, gateway.url, "/v1/events?channel=a");
  await source.frames("subscribed");
  const forged = "x\n\nid: 7\nevent: other\ndata: {}\n\n";
  const payloads = [
    '{\r\n  "a": 1,\r\r"b":\n\n[2]\n}\n',
    forged,
    "",
    "é\u2028😀",
    Buffer.of(255, 10),
  ];
  for (const payload of payloads) await gateway.publish("a", payload);

  const messages = await source.frames("message", payloads.length);
  assert.deepEqual(
    messages.map(({ data }) => data),
    [{ a: 1, b: [2] }, forged, "", "é\u2028😀", "/wo="],
  );
  for (const { lastEventId } of await source.events()) assert.equal(lastEventId, "");
});

test("an EventSource reconnects by itself, says hello again and gets the last value", async (t) => {
  const gateway = await startGateway(t, { settings: RULE });
  const network = await startProxy(t, gateway.port);
  await gateway.publish("stock.a", "before");
  const source = await listen(t, network.url, "/v1/events?channel=stock.a&last=1");
  await source.frames("message");
  network.cut();
  await gateway.publish("stock.a", "meanwhile");
  network.heal();

  const messages = await source.frames("message", 2);
  assert.deepEqual(
    messages.map(({ data }) => data),
    ["before", "meanwhile"],
  );
  assert.equal((await source.frames("hello")).length, 2);
});

test("an EventSource comes back after the gateway has drained and restarted", async (t) => {
  const gateway = await startGateway(t);
  const source = await listen(t, gateway.url, "/v1/events?channel=a");
  await source.frames("subscribed");
  await gateway.restart();
  assert.equal((await source.frames("error"))[0].code, "shutting_down");
  await source.frames("subscribed", 2);
  await gateway.publish("a", "back");
  assert.equal((await source.frames("message"))[0].data, "back");
});

test("an EventSource hears of a Redis restart, then of plain PUBLISH", async (t) => {
  const redis = await startRedis(t);
  const gateway = await startGateway(t, { args: ["--redis", redis.url] });
  const source = await listen(t, gateway.url, "/v1/events?channel=a");
  await source.frames("subscribed");
  await redis.restart("SIGKILL");
  await source.frames("interrupted");
  assert.equal((await source.frames("gap"))[0].reason, "upstream");
  await redis.command("PUBLISH", "a", "back");
  assert.equal((await source.frames("message"))[0].data, "back");
});

test("a page from an allowed origin reads until its token expires, and another can't", async (t) => {
  const site = await startGateway(t);
  const settings = `allowed_origins = ["${site.url}"]\n[auth]\njwt_secret = "${JWT_SECRET}"`;
  const gateway = await startGateway(t, { settings });
  const url = (seconds) => `${gateway.url}/v1/events?channel=a&token=${signToken({ seconds })}`;

  const stranger = await listen(t, `http://localhost:${site.port}`, url(3600));
  await stranger.gaveUp();
  assert.deepEqual(await stranger.events(), []);

  const source = await listen(t, site.url, url(3));
  await source.frames("subscribed");
  assert.equal((await source.frames("error"))[0].code, "unauthorized");
  await source.gaveUp();
});
