// The headline ratios as an SVG bar chart. It has no background, and its colours read on light
// and dark pages alike.

import { BUN, FANWIRE, FANWIRE_REDIS } from "./servers.js";
import { MARKS, marked, ratio, usable } from "./verdict.js";

/** @import { Run } from "./verdict.js" */

const RATE = "deliveries_per_s";
const HEADLINES = [
  { title: "Fan-out", scenario: "fanout", field: RATE },
  { title: "Fan-out through Redis", scenario: "fanout", field: RATE, server: FANWIRE_REDIS },
  { title: "Fan-out, 16 in flight", scenario: "fanout-16", field: RATE },
  { title: "Fan-out, 4 KiB messages", scenario: "fanout-4k", field: RATE },
  { title: "Fan-out, 64 KiB messages", scenario: "fanout-64k", field: RATE },
  { title: "Unicast", scenario: "unicast", field: "publishes_per_s" },
  { title: "Latency, p50", scenario: "paced", field: "p50_us", cost: true },
  { title: "Latency, p99", scenario: "paced", field: "p99_us", cost: true },
  {
    title: "Memory per connection",
    scenario: "idle",
    field: "rss_per_used_connection",
    cost: true,
  },
];

const [WIDTH, LEFT, LONGEST_BAR, ROW] = [720, 200, 440, 28];
const [INK, RATE_COLOUR, COST_COLOUR] = ["#757d87", "#2f81f7", "#1f9d74"];

/**
 * Draws those headlines that `runs` has figures for.
 * @param {Run[]} runs
 * @param {number} rounds How many clean runs each server should have.
 */
export function drawChart(runs, rounds) {
  const bars = HEADLINES.flatMap(({ title, scenario, field, server = FANWIRE, cost = false }) => {
    const [ours, theirs] = [server, BUN].map(({ label }) =>
      usable(
        runs.filter((run) => run.scenario === scenario && run.server === label),
        rounds,
      ),
    );
    const value = ratio(ours.reports, theirs.reports, field);
    if (value === undefined) return [];
    return [{ title, cost, value, label: marked(`${value.toFixed(2)}×`, ours, theirs) }];
  });
  const unit = LONGEST_BAR / Math.max(1, ...bars.map(({ value }) => value));
  const x = (/** @type {number} */ value) => Math.round(LEFT + value * unit);

  const shapes = [
    text(0, 18, "Fanwire as a multiple of Bun, on one core", 'font-size="17" font-weight="600"'),
  ];
  let y = 24;
  for (const cost of [false, true]) {
    const group = bars.filter((bar) => bar.cost === cost);
    if (group.length === 0) continue;
    const heading = cost ? "Cost: less is better" : "Throughput: more is better";
    y += ROW;
    shapes.push(
      text(0, y, heading, 'font-weight="600"'),
      text(x(1), y, "Bun", 'text-anchor="middle"'),
    );
    const top = y + 6;
    for (const { title, value, label } of group) {
      y += ROW;
      shapes.push(
        text(0, y, title),
        `<rect x="${LEFT}" y="${y - 14}" width="${x(value) - LEFT}" height="18" rx="2" fill="${cost ? COST_COLOUR : RATE_COLOUR}"/>`,
        text(x(Math.max(value, 1)) + 8, y, label, 'font-weight="600"'),
      );
    }
    y += 10;
    shapes.push(
      `<path d="M${x(1)} ${top}V${y}" stroke="${INK}" stroke-width="1.5" stroke-dasharray="4 3"/>`,
    );
  }
  for (const [mark, note] of [
    [MARKS.limited, "The load generator was the limit."],
    [MARKS.few, `Fewer clean runs than the ${rounds} asked for.`],
  ]) {
    if (!bars.some(({ label }) => label.includes(mark))) continue;
    y += ROW;
    shapes.push(text(0, y, `${mark} ${note}`, 'font-size="12"'));
  }
  const size = `width="${WIDTH}" height="${y + 10}" viewBox="0 0 ${WIDTH} ${y + 10}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} role="img" font-family="system-ui, sans-serif" font-size="14" fill="${INK}">`,
    `<title>Fanwire as a multiple of Bun. ${bars.map(({ title, label }) => `${title}: ${label}`).join(". ")}</title>`,
    ...shapes,
    "</svg>\n",
  ].join("\n");
}

/**
 * @param {number} x
 * @param {number} y
 * @param {string} words
 * @param {string} [attributes]
 */
function text(x, y, words, attributes) {
  return `<text x="${x}" y="${y}"${attributes ? ` ${attributes}` : ""}>${words}</text>`;
}
