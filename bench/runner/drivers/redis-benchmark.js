// Redis's own benchmark, as the yardstick for publishing in batches.

import { HOST } from "../daemon.js";
import { generate } from "../measure.js";
import { watchCpu } from "./busy.js";

/** @import { Server } from "../servers.js" */

/** redis-benchmark takes a count and not a time. This is about a second's worth. */
const PUBLISHES_PER_SECOND = 1_500_000;

/**
 * @param {Server} redis
 * @param {{ connections: number, items: number, size: number }} batch
 * @returns {Server}
 */
export function redisBenchmark(redis, { connections, items, size }) {
  return {
    ...redis,
    label: "redis-benchmark",
    needs: [...redis.needs, "redis-benchmark"],
    drive: async ({ site, seconds, children }) => {
      const count = seconds * PUBLISHES_PER_SECOND;
      const readCpu = watchCpu(children);
      const printed = await generate([
        ...[site.path("redis-benchmark"), "-h", HOST, "-p", `${site.port}`, "--csv"],
        ...["-c", `${connections}`, "-P", `${items}`, "-n", `${count}`],
        ...["PUBLISH", "c0", "x".repeat(size)],
      ]);
      const { serverSeconds, serverBusy, generatorBusy } = readCpu();
      const rate = printed.match(/^"PUBLISH[^"]*","([\d.]+)"/m)?.[1];
      if (!rate) throw new Error(`redis-benchmark gave no rate: ${printed}`);
      return {
        ok: 1,
        publishes_per_s: Number(rate),
        cpu_ns_per_publish: (serverSeconds * 1e9) / count,
        server_busy: serverBusy,
        generator_busy: generatorBusy,
      };
    },
  };
}
