// What the dashboard's tests share.

import { openPage, openSocket, startGateway, startRedis, until } from "./harness/index.js";

export const POOL_SIZE = "redis.subscription_connection_pool_size";

/** A gateway with a Redis of its own, whose pool is one connection of two slots. */
export async function startSmallPool(t, { timeout = "2m" } = {}) {
  const redis = await startRedis(t);
  const settings = `[redis]
    subscriptions_per_connection = 2
    subscription_connection_pool_size = 1
    subscribe_timeout = "${timeout}"`;
  const gateway = await startGateway(t, { args: ["--redis", redis.url], settings });
  return { redis, gateway };
}

export function openDashboard(t, gateway, place = "", options = {}) {
  return openPage(t, `${gateway.url}/admin/${place}`, options);
}

/** A client in another page, once it holds `channels`. */
export async function subscriber(t, gateway, channels, token) {
  const { page } = await openPage(t, `${gateway.url}/healthz`);
  const query = new URLSearchParams(channels.map((channel) => ["channel", channel]));
  if (token) query.set("token", token);
  const socket = await openSocket(page, `${gateway.socketUrl}/v1/subscribe?${query}`);
  const [hello] = await socket.frames("hello");
  await socket.frames("subscribed", channels.length);
  return { ...socket, id: hello.client };
}

/** Waits until what `selector` shows on screen matches `expected`, a string or a pattern. */
export function shows(page, selector, expected) {
  const seen = async () =>
    (await page.locator(selector).filter({ visible: true }).allInnerTexts())
      .join(" ")
      .replace(/\s+/g, " ");
  return until(
    async () => `${expected} in ${selector}, which shows: ${await seen()}`,
    async () => (expected.test ? expected.test(await seen()) : (await seen()).includes(expected)),
  );
}

export function hasFocus(page, selector) {
  return page.locator(`${selector}:focus`).waitFor();
}

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const link = (page, name) => page.getByRole("link", { name, exact: true });
export const setting = (page, name) => page.getByRole("textbox", { name, exact: true });
