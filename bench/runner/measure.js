// One run: a fresh server on one core, and loadgen on another.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { freePortPair, untilServing } from "./daemon.js";
import { Pinned } from "./pinned.js";
import { judge } from "./verdict.js";

/** @import { Program, ProgramName } from "./programs.js" */
/** @import { Scenario } from "./scenarios.js" */
/** @import { Server } from "./servers.js" */
/** @import { Outcome } from "./verdict.js" */

export const SERVER_CORE = 0;
export const GENERATOR_CORE = 1;

/**
 * @param {Scenario} scenario
 * @param {Server} server
 * @param {{ programs: Record<string, Program>, seconds: number }} bench
 * @returns {Promise<Outcome>}
 */
export async function measure(scenario, server, { programs, seconds }) {
  const path = (/** @type {ProgramName} */ name) => programs[name].path;
  const port = await freePortPair();
  const folder = mkdtempSync(join(tmpdir(), "fanwire-bench-"));
  const removeFolder = () => rmSync(folder, { recursive: true, force: true });
  process.on("exit", removeFolder);
  /** @type {Pinned[]} */
  const children = [];
  try {
    for (const daemon of server.daemons({ port, folder, path })) {
      const child = new Pinned(SERVER_CORE, daemon.command, { cwd: folder, env: daemon.env });
      children.push(child);
      await untilServing(child, daemon.port);
    }
    const loadgen = new Pinned(GENERATOR_CORE, [
      ...[path("loadgen"), server.dialect, ...scenario.load],
      ...["--addr", `127.0.0.1:${port}`, "--seconds", `${seconds}`],
      ...["--pid", children.map((child) => child.pid).join(",")],
    ]);
    await loadgen.ended;
    if (!loadgen.stdout) throw new Error(loadgen.stderr.trim() || "loadgen was killed");
    return judge(JSON.parse(loadgen.stdout));
  } catch (error) {
    return { verdict: "failed", detail: /** @type {Error} */ (error).message };
  } finally {
    children.forEach((child) => child.kill());
    await Promise.all(children.map((child) => child.ended));
    process.off("exit", removeFolder);
    removeFolder();
  }
}
