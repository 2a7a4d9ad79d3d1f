import assert from "node:assert/strict";
import { test } from "node:test";

import { section } from "./markdown.js";
import { judge } from "./verdict.js";

const SCENARIO = {
  name: "example",
  about: "made-up runs",
  baselines: ["Bun"],
  columns: [{ field: "rate", heading: "rate", compared: true }],
};
const SERVERS = [{ label: "Fanwire" }, { label: "Bun" }];

const clean = (rate) => ({ ok: true, rate, server_busy: 0.99, generator_busy: 0.95 });
const limited = (rate) => ({ ok: true, rate, server_busy: 0.6, generator_busy: 0.98 });
const lossy = (rate) => ({ ...clean(rate), ok: false, lost: 7, duplicate: 0, disconnected: 1 });

/** The section for these reports of Fanwire's, beside one clean run of Bun at 1,000. */
function render(...reports) {
  const text = section(SCENARIO, SERVERS, [
    ...reports.map((report, index) => ({ server: "Fanwire", round: index + 1, ...judge(report) })),
    { server: "Bun", round: 1, ...judge(clean(1000)) },
  ]);
  const line = text.split("\n").find((candidate) => candidate.startsWith("| Fanwire"));
  return {
    text,
    row: line
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim()),
  };
}

test("a row has the median, the spread and the ratio to Bun", () => {
  const { row } = render(clean(10_000), clean(900), clean(2000), clean(3000));
  assert.deepEqual(row, ["Fanwire", "2,500", "900 to 10,000", "2.50", "4 clean"]);
});

test("only clean runs reach the figures, and the others are counted", () => {
  const { row, text } = render(clean(2000), limited(50), lossy(9000));
  const runs = "1 clean, 1 generator-limited, 1 lost messages";
  assert.deepEqual(row, ["Fanwire", "2,000", "-", "2.00", runs]);
  assert.match(text, /Fanwire, round 3, lost messages: 7 lost, 1 disconnected\n/);
});

test("figures that the generator limited are marked", () => {
  const { row, text } = render(limited(3000));
  assert.deepEqual(row, ["Fanwire †", "3,000", "-", "3.00", "1 generator-limited"]);
  assert.match(text, /^† /m);
});

test("a server that always lost messages has no figures", () => {
  assert.deepEqual(render(lossy(9000)).row, ["Fanwire", "-", "-", "-", "1 lost messages"]);
});
