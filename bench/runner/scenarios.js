// What is measured. Each scenario is one table in the output.

/**
 * @typedef {object} Column
 * @property {string} field A figure in loadgen's report.
 * @property {string} heading
 * @property {number} [divisor] Turns loadgen's unit into the heading's.
 * @property {number} [decimals]
 * @property {boolean} [compared] Whether its spread and its ratio to the baseline are shown too.
 */

/**
 * @typedef {object} Scenario
 * @property {string} name
 * @property {string} about
 * @property {string[]} load loadgen's workload, then its options.
 * @property {Column[]} columns
 */

/** @type {Column} */
const P50 = { field: "p50_us", heading: "p50 ms", divisor: 1000, decimals: 1 };
/** @type {Column} */
const P99 = { field: "p99_us", heading: "p99 ms", divisor: 1000, decimals: 1 };
/** @type {Column} */
const CPU_PER_DELIVERY = { field: "cpu_ns_per_delivery", heading: "CPU ns/delivery" };
/** @type {Column} */
const SERVER_BUSY = { field: "server_busy", heading: "server busy %", divisor: 0.01 };

/** @type {Column[]} */
const FANOUT_COLUMNS = [
  { field: "deliveries_per_s", heading: "deliveries/s", compared: true },
  P50,
  P99,
  CPU_PER_DELIVERY,
  SERVER_BUSY,
];

/** @type {Scenario[]} */
export const SCENARIOS = [
  {
    name: "fanout",
    about: "1,000 subscribers on one channel, 128-byte messages, up to 256 in flight",
    load: ["fanout"],
    columns: FANOUT_COLUMNS,
  },
  {
    name: "fanout-16",
    about: "1,000 subscribers on one channel, 128-byte messages, up to 16 in flight",
    load: ["fanout", "--window", "16"],
    columns: FANOUT_COLUMNS,
  },
  {
    name: "paced",
    about: "1,000 subscribers on one channel, 50 messages a second",
    load: ["paced"],
    columns: [
      { ...P50, compared: true },
      { ...P99, compared: true },
      CPU_PER_DELIVERY,
      SERVER_BUSY,
    ],
  },
  {
    name: "unicast",
    about: "5,000 channels of one subscriber each, 64 publishers",
    load: ["unicast"],
    columns: [
      { field: "publishes_per_s", heading: "publishes/s", compared: true },
      P50,
      P99,
      { field: "cpu_ns_per_publish", heading: "CPU ns/publish" },
      SERVER_BUSY,
    ],
  },
  {
    name: "idle",
    about: "resident memory for each of 10,000 connections, a channel each",
    load: ["idle"],
    columns: [
      { field: "rss_per_used_connection", heading: "bytes after a message", compared: true },
      { field: "rss_per_connection", heading: "bytes when new" },
    ],
  },
];
