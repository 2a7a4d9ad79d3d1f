// Two ways to publish. Pages can't tell them apart.

import { execFile } from "node:child_process";
import { promisify } from "node:util";

const TIMEOUT_MS = 5_000;

/** @typedef {(channel: string, payload: string) => Promise<void>} Publish */

/**
 * @param {string} gatewayUrl
 * @param {string} apiKey
 * @returns {Publish}
 */
export function throughGateway(gatewayUrl, apiKey) {
  return async (channel, payload) => {
    const response = await fetch(`${gatewayUrl}/v1/channels/${encodeURIComponent(channel)}`, {
      method: "POST",
      headers: { authorization: `Bearer ${apiKey}` },
      body: payload,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.message);
  };
}

/**
 * A plain PUBLISH, as any service with a Redis client would send it.
 * @param {string} redisUrl
 * @returns {Publish}
 */
export function throughRedis(redisUrl) {
  return async (channel, payload) => {
    const args = ["-e", "-u", redisUrl, "PUBLISH", channel, payload];
    try {
      await promisify(execFile)("redis-cli", args, { timeout: TIMEOUT_MS });
    } catch (/** @type {any} */ error) {
      // Its own message quotes the URL, which may hold a password.
      throw new Error(`redis-cli: ${error.stderr?.trim() || error.code}`, { cause: error });
    }
  };
}
