import assert from "node:assert/strict";
import { test } from "node:test";

import { openPage, openSocket, startGateway } from "./harness/index.js";

test("the API explorer publishes, and loads nothing from another host", async (t) => {
  const gateway = await startGateway(t);
  const { page, requests } = await openPage(t, `${gateway.url}/docs`);
  const socket = await openSocket(page, `${gateway.socketUrl}/v1/subscribe?channel=news`);
  await socket.frames("subscribed");

  const publish = page.locator('.opblock-post:has([data-path="/v1/channels/{name}"])');
  await publish.locator(".opblock-summary-control").click();
  await publish.getByRole("button", { name: "Try it out" }).click();
  await publish.locator('[data-param-name="name"] input').fill("news");
  await publish.locator("textarea.body-param__text").fill('{"from":"the explorer"}');
  await publish.getByRole("button", { name: "Execute" }).click();

  assert.deepEqual(await socket.frames("message"), [
    { type: "message", channel: "news", data: { from: "the explorer" } },
  ]);
  const answer = publish.locator(".live-responses-table .highlight-code pre");
  assert.deepEqual(JSON.parse(await answer.innerText()), { receivers: 1 });

  const hosts = requests.map((url) => new URL(url).host).filter(Boolean);
  assert.deepEqual([...new Set(hosts)], [`127.0.0.1:${gateway.port}`]);
});
