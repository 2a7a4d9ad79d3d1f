import assert from "node:assert/strict";
import { test } from "node:test";

import { openPage, openSocket, startGateway } from "./harness/index.js";

const JSON_TYPE = { "content-type": "application/json" };
const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
const text = (name, body) => ({ name, body, expected: { data: body } });
const json = (name, body) => ({ name, body, expected: { data: JSON.parse(body) } });

const PAYLOADS = [
  json("an object is JSON", '{"price":1.5,"tags":["a"]}'),
  json("an array is JSON", "[1,null,{}]"),
  json("indented JSON is JSON", '{\r\n  "a": 1\r\n}\r\n'),
  json("128 levels are JSON", nested(128)),
  {
    name: "a byte-order mark before a JSON body is dropped",
    body: '\ufeff{"a":1}',
    headers: JSON_TYPE,
    expected: { data: { a: 1 } },
  },
  text("a word is text", "hello"),
  text("a number is text", "17"),
  text("a JSON string is text, quotes included", '"x"'),
  text("nothing is empty text", ""),
  text("broken JSON is text", '{"a":'),
  text("129 levels are text", nested(129)),
  text("control characters and every plane survive", 'a\0\n\t"\\ é \u2028 世界 🎉'),
  text("a frame with a 16-bit length arrives whole", "x".repeat(1000)),
  text("the largest payload arrives whole", "x".repeat(1024 * 1024)),
  {
    name: "bytes that are not UTF-8 are base64",
    body: Uint8Array.of(0xff, 0xfe, 0x00, 0x80),
    expected: { data: "//4AgA==", encoding: "base64" },
  },
];

async function subscriber(t, query) {
  const gateway = await startGateway(t);
  const { page } = await openPage(t, `${gateway.url}/healthz`);
  const socket = await openSocket(page, `${gateway.socketUrl}/v1/subscribe?${query}`);
  await socket.frames("subscribed");
  return { gateway, socket };
}

test("each kind of payload reaches a browser", async (t) => {
  const { gateway, socket } = await subscriber(t, "channel=news");
  for (const [index, { name, body, headers, expected }] of PAYLOADS.entries()) {
    assert.deepEqual(await gateway.publish("news", body, headers), { receivers: 1 }, name);
    const messages = await socket.frames("message", index + 1);
    await t.test(name, () => {
      assert.deepEqual(messages[index], { type: "message", channel: "news", ...expected });
    });
  }
});

test("key order and 20-digit numbers survive", async (t) => {
  const { gateway, socket } = await subscriber(t, "channel=news");
  const body = '{"z":12345678901234567890,"a":1.50}';
  await gateway.publish("news", body);
  await socket.frames("message");
  const frame = (await socket.texts()).at(-1);
  assert.ok(frame.includes(`"data":${body}`), frame);
});

test("what a browser publishes comes back in the same form", async (t) => {
  const { socket } = await subscriber(t, "pattern=n*");
  const payloads = [
    { data: { a: [1] } },
    { data: "héllo" },
    { data: "//4AgA==", encoding: "base64" },
  ];
  for (const payload of payloads)
    await socket.send({ type: "publish", channel: "news", ...payload });
  assert.deepEqual(
    await socket.frames("message", payloads.length),
    payloads.map((payload) => ({ type: "message", pattern: "n*", channel: "news", ...payload })),
  );
});
