// Fanwire beside other servers.

import {
  CPU_PER_DELIVERY,
  CPU_PER_PUBLISH,
  DELIVERIES,
  P50,
  P99,
  PUBLISHES,
  SERVER_BUSY,
  compared,
} from "../columns.js";
import { BUN, FANWIRE, FANWIRE_REDIS, NATS, NCHAN, fanwire } from "../servers.js";

/** @import { Scenario } from "../scenarios.js" */

const EVERYONE = [FANWIRE, BUN, NCHAN, NATS];
const RECORDING = fanwire("Fanwire recording history", { settings: '[[history]]\nprefix = "c"' });
const FANOUT_COLUMNS = [compared(DELIVERIES), P50, P99, CPU_PER_DELIVERY, SERVER_BUSY];

/**
 * @param {string} name
 * @param {number} size
 * @returns {Scenario}
 */
function narrowFanout(name, size) {
  return {
    name,
    about: `1,000 subscribers on one channel, ${size.toLocaleString("en-US")}-byte messages, up to 16 in flight`,
    load: ["fanout", "--window", "16", "--size", `${size}`],
    servers: [FANWIRE, BUN],
    baselines: [BUN.label],
    columns: FANOUT_COLUMNS,
  };
}

/** @type {Scenario[]} */
export const PEERS = [
  {
    name: "fanout",
    about: "1,000 subscribers on one channel, 128-byte messages, up to 256 in flight",
    load: ["fanout"],
    servers: [FANWIRE, FANWIRE_REDIS, RECORDING, BUN, NCHAN, NATS],
    baselines: [BUN.label, FANWIRE.label],
    columns: FANOUT_COLUMNS,
  },
  narrowFanout("fanout-16", 128),
  narrowFanout("fanout-4k", 4096),
  narrowFanout("fanout-64k", 65_536),
  {
    name: "paced",
    about: "1,000 subscribers on one channel, 50 messages a second",
    load: ["paced"],
    servers: EVERYONE,
    baselines: [BUN.label],
    columns: [compared(P50), compared(P99), CPU_PER_DELIVERY, SERVER_BUSY],
    stretch: 3,
  },
  {
    name: "unicast",
    about: "5,000 channels of one subscriber each, 64 publishers",
    load: ["unicast"],
    servers: EVERYONE,
    baselines: [BUN.label, NCHAN.label, NATS.label],
    columns: [compared(PUBLISHES), P50, P99, CPU_PER_PUBLISH, SERVER_BUSY],
  },
  {
    name: "idle",
    about: "resident memory for each of 10,000 connections, a channel each",
    load: ["idle"],
    servers: EVERYONE,
    baselines: [BUN.label],
    columns: [
      compared({ field: "rss_per_used_connection", heading: "bytes after a message" }),
      { field: "rss_per_connection", heading: "bytes when new" },
    ],
  },
];
