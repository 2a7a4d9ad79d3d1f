// The real gateway binary, as `cargo test` or `cargo build` left it.

import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { Service, freePort } from "./service.js";
import { PATIENCE_MS } from "./until.js";

const TARGET =
  process.env.CARGO_TARGET_DIR ?? fileURLToPath(new URL("../../../target", import.meta.url));
export const BINARY = resolve(process.env.GATEWAY_BINARY ?? join(TARGET, "debug/fanwire"));
const SETTINGS_FILE = "fanwire.toml";

/** `args` are extra flags, `env` extra variables, and `settings` the text of a settings file. */
export async function startGateway(t, options = {}) {
  return new Gateway(t, await freePort(), options).start();
}

class Gateway extends Service {
  constructor(t, port, { args = [], env = {}, settings }) {
    const address = `127.0.0.1:${port}`;
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("FANWIRE_"));
    super(t, {
      program: BINARY,
      args: ["--listen", address, ...(settings ? ["--config", SETTINGS_FILE] : []), ...args],
      env: { ...Object.fromEntries(inherited), ...env },
      ready: `Fanwire is listening on http://${address}`,
    });
    if (settings) writeFileSync(join(this.folder, SETTINGS_FILE), settings);
    this.port = port;
    this.url = `http://${address}`;
    this.socketUrl = `ws://${address}`;
  }

  /** Gives the JSON answer, and throws on a refusal. */
  async request(path, init = {}) {
    const response = await fetch(this.url + path, {
      signal: AbortSignal.timeout(PATIENCE_MS),
      ...init,
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${text}`);
    return text ? JSON.parse(text) : undefined;
  }

  publish(channel, body, headers = {}) {
    return this.request(`/v1/channels/${encodeURIComponent(channel)}`, {
      method: "POST",
      body,
      headers,
    });
  }

  stats(headers = {}) {
    return this.request("/v1/admin/stats", { headers });
  }
}
