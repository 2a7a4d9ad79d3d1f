// The client's credentials.

import assert from "node:assert/strict";
import { test } from "node:test";

import { JWT_SECRET, openClient, signToken, startGateway } from "./harness/index.js";

const KEY = "the key of the tests' publisher";
const SETTINGS = `
[auth]
jwt_secret = "${JWT_SECRET}"
public = ["news"]

[[history]]
prefix = "stock."
`;

async function start(t, token) {
  const gateway = await startGateway(t, { settings: SETTINGS, args: ["--api-key", KEY] });
  const publish = (channel, data) =>
    gateway.publish(channel, data, { authorization: `Bearer ${KEY}` });
  return { publish, client: await openClient(t, gateway, { token }) };
}

/** A token callback that takes each step in turn, and then repeats the last. */
function inTurn(...steps) {
  return () => (steps.length > 1 ? steps.shift() : steps[0])();
}

test("a token grants what it says, and shows in no URL and no raw frame", async (t) => {
  const token = signToken({ subscribe: ["stock.*"] });
  const { client } = await start(t, token);
  assert.equal(await client.hold("a", "stock.a"), "live");
  assert.equal(await client.hold("b", "secrets"), "forbidden");
  assert.equal((await client.frames("auth"))[0].token, "***");
  assert.ok(client.requests.some((url) => url.endsWith("/v1/subscribe")));
  assert.ok(!JSON.stringify([client.requests, await client.seen("frame")]).includes(token));
});

test("a callback that gives no token leaves what is public", async (t) => {
  const { client } = await start(t, () => undefined);
  assert.equal(await client.hold("news", "news"), "live");
  assert.equal(await client.hold("a", "stock.a"), "unauthorized");
});

test("a token is renewed before it expires, on the same connection", async (t) => {
  const { client, publish } = await start(t, () => signToken({ seconds: 2 }));
  await client.hold("a", "a");
  // Five renewals outlast the first token and the gateway's leeway.
  await client.frames("authenticated", 6);
  await publish("a", "still here");
  await client.expect("a", ["still here"]);
  assert.deepEqual(await client.seen("state"), ["connected"]);
  assert.deepEqual(await client.seen("stale"), []);
});

test("a token that expires while the callback fails is replaced, and nothing is missed", async (t) => {
  let renew = () => Promise.reject(new Error("the login service is down"));
  const token = inTurn(
    () => signToken({ seconds: 1 }),
    () => renew(),
  );
  const { client, publish } = await start(t, token);
  await client.hold("a", "stock.a");
  await client.waitForState("reconnecting");
  await client.waitFor("error", (codes) => codes.includes("token_failed"));
  await publish("stock.a", "while locked out");
  renew = signToken;
  await client.expect("a", ["while locked out"]);
  assert.deepEqual(await client.settledStale(), []);
});

test("a callback's bad token is reported, and it is asked again", async (t) => {
  const { client } = await start(
    t,
    inTurn(() => "not a token", signToken),
  );
  assert.equal(await client.hold("a", "a"), "live");
  assert.deepEqual(await client.seen("error"), ["unauthorized"]);
});

test("a fixed token that is bad closes the client, since it can't get better", async (t) => {
  const { client } = await start(t, "not a token");
  assert.match(await client.hold("a", "a"), /^(unauthorized|closed)$/);
  await client.expect("state", ["closed"]);
  await client.expect("error", ["unauthorized"]);
});

test("a fixed token that expires closes the client", async (t) => {
  const { client } = await start(t, signToken({ seconds: 5 }));
  await client.expect("state", ["connected", "closed"]);
  await client.expect("error", ["unauthorized"]);
});

for (const moment of ["a renewal", "a reconnect"]) {
  test(`a grant lost at ${moment} ends that subscription alone, and the page hears`, async (t) => {
    let subscribe = ["a", "b"];
    const seconds = moment === "a renewal" ? 2 : 3600;
    const { client, publish } = await start(t, () => signToken({ subscribe, seconds }));
    for (const channel of subscribe) await client.hold(channel, channel);
    subscribe = ["a"];
    if (moment === "a reconnect") {
      client.network.cut();
      client.network.heal();
      await client.waitForStale({ channel: "a", reason: "reconnect" });
    }
    await client.waitForStale({ channel: "b", reason: "ended" });
    await client.expect("error", ["forbidden"]);
    await publish("a", "kept");
    await client.expect("a", ["kept"]);
  });
}
