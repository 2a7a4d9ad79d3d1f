import assert from "node:assert/strict";
import { test } from "node:test";

import { drawChart } from "./chart.js";

const run = (scenario, server, deliveries_per_s, verdict = "clean") => ({
  scenario,
  server,
  verdict,
  report: { deliveries_per_s },
});

test("bars are in proportion to the ratios, and only measured headlines get one", () => {
  const runs = [
    run("fanout", "Fanwire", 400),
    run("fanout", "Fanwire through Redis", 200, "generator-limited"),
    run("fanout", "Bun", 100),
    run("fanout-16", "Fanwire", 900, "lost messages"),
    run("fanout-16", "Bun", 100),
  ];
  const svg = drawChart(runs, 1);
  const widths = [...svg.matchAll(/<rect [^>]*width="(\d+)"/g)].map((match) => Number(match[1]));
  assert.deepEqual(widths, [widths[0], widths[0] / 2]);
  assert.match(svg, />4\.00×<.*>2\.00× †</s);
});

test("a ratio is marked if the baseline has too few clean runs", () => {
  const ours = run("fanout", "Fanwire", 400);
  assert.match(drawChart([ours, ours, run("fanout", "Bun", 100)], 2), />4\.00× ‡<.*>‡ Fewer/s);
});
