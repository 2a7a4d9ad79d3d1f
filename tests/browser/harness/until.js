import { setTimeout as sleep } from "node:timers/promises";

/** Generous, because only a failing test waits this long. */
export const PATIENCE_MS = 30_000;

/**
 * Polls `condition` until it gives something truthy, and returns that.
 * `what` completes "timed out waiting for". As a function, it can tell what was seen instead.
 */
export async function until(what, condition) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) {
      throw new Error(`timed out waiting for ${typeof what === "function" ? await what() : what}`);
    }
    await sleep(20);
  }
}
