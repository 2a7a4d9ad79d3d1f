// Calls to the admin API, and the key that they carry.

const KEY_ITEM = "fanwire.key";
const TIMEOUT_MS = 5000;

/** Relative to this file, so that a proxy may put the gateway under a path. */
export const GATEWAY = new URL("../", import.meta.url);

/** The gateway answered with one of its errors. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{message: string, setting?: string}} problem
   */
  constructor(status, { message, setting }) {
    super(message);
    this.status = status;
    this.setting = setting;
  }
}

export const adminKey = {
  get: () => sessionStorage.getItem(KEY_ITEM) ?? "",
  /** @param {string} key */
  set: (key) => sessionStorage.setItem(KEY_ITEM, key),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

/**
 * A key or token without what tends to be copied along with it.
 * @param {string} typed
 */
export const bareCredential = (typed) => typed.trim().replace(/^Bearer\s+/i, "");

/**
 * Throws a `Refusal`, or an `Error` when the gateway itself did not answer.
 * @param {string} method
 * @param {string} path Under `/v1/admin/`.
 * @param {object} [body]
 * @returns {Promise<{answer: any, date: number}>} With the time on the gateway's clock.
 */
export async function call(method, path, body) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  if (adminKey.get()) headers.set("Authorization", `Bearer ${adminKey.get()}`);
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  let response, text;
  try {
    const url = new URL(`v1/admin/${path}`, GATEWAY);
    const init = { method, headers, signal, body: JSON.stringify(body) };
    response = await fetch(url, { ...init, cache: "no-store" });
    text = await response.text();
  } catch (cause) {
    const fault = signal.aborted ? `did not answer in ${TIMEOUT_MS / 1000} s` : "cannot be reached";
    throw new Error(`The gateway ${fault}.`, { cause });
  }
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  if (!isJson && response.status !== 204) {
    throw new Error(`Something in front of the gateway answered ${response.status}.`);
  }
  const answer = isJson ? JSON.parse(text) : undefined;
  if (!response.ok) throw new Refusal(response.status, answer);
  return { answer, date: Date.parse(response.headers.get("Date") ?? "") || Date.now() };
}
