// Findings for states that are slow to stage with real servers.

import assert from "node:assert/strict";
import { test } from "node:test";

import { diagnose } from "../../static/admin/diagnosis.js";

/** Stats for a cluster whose two nodes have one connection of 10 slots each. */
function cluster(fills, waiting, routes = {}) {
  const connections = fills.map((slots_used, node) => ({ node, slots_used, slots_total: 10 }));
  const pool = { slots_used: fills[0] + fills[1], slots_total: 20, waiting, connections };
  return { pool, routes, incidents: [], clients: { connected: 1 }, broker: { subscriptions: 1 } };
}

const headlines = (stats, before) => diagnose({ stats, before, now: 0 }).map((f) => f.headline);

test("one full node of a cluster is a full pool, once it has been seen twice", () => {
  const stats = cluster([10, 3], 2);
  assert.deepEqual(headlines(stats, cluster([10, 3], 0)), ["All is well"]);
  assert.deepEqual(headlines(stats, stats), ["Pool full: 2 subscribes waiting"]);
});

test("waiting where there is room is put down to Redis", () => {
  const stats = cluster([9, 3], 2);
  assert.deepEqual(headlines(stats, stats), ["2 subscribes waiting for Redis"]);
});

test("the pool warns from 90% full", () => {
  assert.deepEqual(headlines(cluster([9, 8], 0)), ["All is well"]);
  assert.deepEqual(headlines(cluster([9, 9], 0)), ["Pool 90% full"]);
});

test("calls that wait on a route with room are put down to a share", () => {
  const stats = cluster([1, 1], 0, { publish: { active: 2, max_active: 1024, waiting: 3 } });
  assert.deepEqual(headlines(stats), ["A caller is at its share: 3 calls waiting"]);
});
