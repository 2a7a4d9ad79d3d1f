// Who is measured. Each server is one row in every table.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { BENCH } from "./paths.js";

/** @import { ProgramName } from "./programs.js" */
/** @import { Daemon } from "./daemon.js" */

/**
 * What one run gives its server.
 * @typedef {object} Site
 * @property {number} port Where subscribers connect. The next port is free too.
 * @property {string} folder An empty folder, removed after the run.
 * @property {(name: ProgramName) => string} path Where a program from `needs` is.
 */

/**
 * @typedef {object} Server
 * @property {string} name
 * @property {string} label
 * @property {"fanwire" | "bun" | "nchan" | "nats"} dialect How loadgen talks to it.
 * @property {ProgramName[]} needs
 * @property {(site: Site) => Daemon[]} daemons Started in order on the server's core, and
 *   charged together for CPU and memory.
 */

/** The server that ratios compare with: the fastest peer. */
export const BASELINE = "bun";

/** @type {Server[]} */
export const SERVERS = [
  {
    name: "fanwire",
    label: "Fanwire",
    dialect: "fanwire",
    needs: ["fanwire"],
    daemons: ({ port, path }) => [
      { port, command: [path("fanwire"), "--listen", `127.0.0.1:${port}`] },
    ],
  },
  {
    name: "bun",
    label: "Bun",
    dialect: "bun",
    needs: ["bun"],
    daemons: ({ port, path }) => [
      {
        port,
        command: [path("bun"), "--no-install", join(BENCH, "peers/bun.js"), `${port}`],
        env: { NODE_ENV: "production", DO_NOT_TRACK: "1" },
      },
    ],
  },
  {
    name: "nchan",
    label: "Nchan",
    dialect: "nchan",
    needs: ["nginx", "nchan"],
    daemons: ({ port, folder, path }) => {
      const settings = fillIn("nchan.conf", folder, { PORT: port, MODULE: path("nchan") });
      return [{ port, command: [path("nginx"), "-e", "stderr", "-p", folder, "-c", settings] }];
    },
  },
  {
    name: "nats",
    label: "NATS",
    dialect: "nats",
    needs: ["nats"],
    daemons: ({ port, folder, path }) => {
      const settings = fillIn("nats.conf", folder, { PORT: port, NEXT_PORT: port + 1 });
      // NATS opens its publishing port after its WebSocket port.
      return [{ port: port + 1, command: [path("nats"), "-c", settings] }];
    },
  },
];

/**
 * Copies a settings file from `peers/` into `folder`, with each `@NAME@` replaced.
 * @param {string} template
 * @param {string} folder
 * @param {Record<string, string | number>} values
 * @returns {string} The copy's path.
 */
function fillIn(template, folder, values) {
  const text = readFileSync(join(BENCH, "peers", template), "utf8");
  const copy = join(folder, template);
  writeFileSync(
    copy,
    text.replace(/@(\w+)@/g, (_, name) => `${values[name]}`),
  );
  return copy;
}
