// The results as Markdown that also lines up in a terminal.

import { ratio, summarize, usable } from "./verdict.js";

/** @import { Column } from "./columns.js" */
/** @import { Scenario } from "./scenarios.js" */
/** @import { Server } from "./servers.js" */
/** @import { Report, Run } from "./verdict.js" */

const NO_FIGURE = "-";
const LIMITED_MARK = "†";
const LIMITED_NOTE = `${LIMITED_MARK} No run was clean. These figures show the generator's limit, not the server's, except for CPU.`;

/**
 * One scenario's heading, table and notes.
 * @param {Scenario} scenario
 * @param {Server[]} servers
 * @param {Run[]} runs That scenario's runs.
 */
export function section(scenario, servers, runs) {
  const rows = servers.map((server) => {
    const own = runs.filter((run) => run.server === server.label);
    return { server, runs: own, ...usable(own) };
  });
  const baselines = rows.filter((row) => scenario.baselines.includes(row.server.label));

  const columns = [
    ["server", ...rows.map((row) => row.server.label + (row.limited ? ` ${LIMITED_MARK}` : ""))],
  ];
  for (const column of scenario.columns) {
    columns.push([column.heading, ...rows.map((row) => median(column, row.reports))]);
    if (!column.compared) continue;
    columns.push(["spread", ...rows.map((row) => spread(column, row.reports))]);
    for (const baseline of baselines) {
      const ratios = rows.map((row) => ratio(row.reports, baseline.reports, column.field));
      const cells = ratios.map((value) => value?.toFixed(2) ?? NO_FIGURE);
      columns.push([`× ${baseline.server.label}`, ...cells]);
    }
  }
  columns.push(["runs", ...rows.map((row) => tally(row.runs))]);

  const faults = rows.flatMap((row) =>
    row.runs
      .filter((run) => run.detail)
      .map((run) => `- ${row.server.label}, round ${run.round}, ${describe(run)}`),
  );
  const paragraphs = [
    `### ${scenario.name}: ${scenario.about}`,
    table(columns),
    rows.some((row) => row.limited) ? LIMITED_NOTE : "",
    faults.join("\n"),
  ];
  return `${paragraphs.filter(Boolean).join("\n\n")}\n`;
}

/**
 * A run's verdict on one line.
 * @param {Run} run
 */
export function describe({ verdict, detail }) {
  return detail ? `${verdict}: ${detail.replace(/\s+/g, " ")}` : verdict;
}

/**
 * @param {Column} column
 * @param {Report[]} reports
 */
function median(column, reports) {
  const summary = summarize(reports, column.field);
  return summary ? figure(column, summary.median) : NO_FIGURE;
}

/**
 * @param {Column} column
 * @param {Report[]} reports
 */
function spread(column, reports) {
  const summary = summarize(reports, column.field);
  if (!summary || reports.length < 2) return NO_FIGURE;
  return `${figure(column, summary.least)} to ${figure(column, summary.most)}`;
}

/**
 * @param {Column} column
 * @param {number} value
 */
function figure({ divisor = 1, decimals = 0 }, value) {
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return (value / divisor).toLocaleString("en-US", digits);
}

/**
 * How many runs had each verdict, as in "4 clean, 1 generator-limited".
 * @param {Run[]} runs
 */
function tally(runs) {
  const verdicts = runs.map((run) => run.verdict).sort();
  return [...new Set(verdicts)]
    .map((verdict) => `${verdicts.filter((other) => other === verdict).length} ${verdict}`)
    .join(", ");
}

/**
 * The first and last columns are words, and those between are figures.
 * @param {string[][]} columns Each a heading, then its cells.
 */
function table(columns) {
  const padded = columns.map((column, index) => {
    const width = Math.max(3, ...column.map((cell) => cell.length));
    const words = index === 0 || index === columns.length - 1;
    const [heading, ...cells] = column.map((cell) =>
      words ? cell.padEnd(width) : cell.padStart(width),
    );
    return [heading, (words ? "" : ":").padStart(width, "-"), ...cells];
  });
  return padded[0]
    .map((_, row) => `| ${padded.map((column) => column[row]).join(" | ")} |`)
    .join("\n");
}
