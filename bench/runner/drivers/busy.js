// The busy shares of a measurement that loadgen does not make.

import { readFileSync } from "node:fs";

/** @import { Pinned } from "../pinned.js" */

const TICKS_PER_SECOND = 100;

/**
 * Starts a clock, and returns the function that reads it. The generator is this process, with any
 * child that ends meanwhile. Neither spins, so their CPU time is work.
 * @param {Pinned[]} server Its processes, which must live until the reading.
 */
export function watchCpu(server) {
  const read = () => [
    performance.now() / 1000,
    server.reduce((sum, { pid }) => sum + cpuSeconds(pid), 0),
    cpuSeconds(process.pid),
  ];
  const before = read();
  return () => {
    const [seconds, serverSeconds, generatorSeconds] = read().map((now, i) => now - before[i]);
    return {
      serverSeconds,
      serverBusy: serverSeconds / seconds,
      generatorBusy: generatorSeconds / seconds,
    };
  };
}

/**
 * The user and system time of a process and its ended children: fields 14 to 17 in proc(5).
 * @param {number | undefined} pid
 */
function cpuSeconds(pid) {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const fromThird = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fromThird.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_PER_SECOND;
}
