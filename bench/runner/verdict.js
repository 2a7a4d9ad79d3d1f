// Decides which runs count, and sums up those that do.

/** @typedef {Record<string, number>} Report The figures in loadgen's line of JSON. */

/**
 * @typedef {object} Outcome
 * @property {"clean" | "generator-limited" | "lost messages" | "failed"} verdict
 * @property {string} [detail]
 * @property {Report} [report]
 */

/** @typedef {Outcome & { scenario: string, server: string, round: number }} Run */

/** What follows a figure that rests on no clean run, or on fewer than were asked for. */
export const MARKS = { limited: "†", few: "‡" };

const FAULTS = [
  "lost",
  "duplicate",
  "reordered",
  "out_of_step",
  "misrouted",
  "disconnected",
  "unanswered",
];
/** The share of its time above which a process had none to spare. */
const SATURATED = 0.9;

/**
 * @param {Report} report
 * @returns {Outcome}
 */
export function judge(report) {
  if (!report.ok) {
    const faults = FAULTS.filter((name) => report[name] > 0);
    const detail = faults.map((name) => `${report[name]} ${name}`).join(", ");
    return { verdict: "lost messages", detail, report };
  }
  // A run of several phases has a pair of busy shares for each, under a common prefix.
  const limited = Object.keys(report).some(
    (field) =>
      field.endsWith("generator_busy") &&
      report[field] >= SATURATED &&
      report[field.replace("generator_busy", "server_busy")] < SATURATED,
  );
  return { verdict: limited ? "generator-limited" : "clean", report };
}

/**
 * Whether a server lacks `rounds` clean runs, and can still have them within twice as many tries.
 * @param {Outcome[]} outcomes
 * @param {number} rounds
 */
export function needsAnother(outcomes, rounds) {
  const clean = outcomes.filter(({ verdict }) => verdict === "clean").length;
  return clean < rounds && outcomes.length - clean <= rounds;
}

/**
 * The reports behind a row: the clean ones, or for want of any, those that the generator limited.
 * @param {Outcome[]} outcomes
 * @param {number} rounds How many clean runs a row needs to go unmarked.
 * @returns {{ reports: Report[], mark: string }}
 */
export function usable(outcomes, rounds) {
  const reportsOf = (/** @type {Outcome["verdict"]} */ wanted) =>
    outcomes.flatMap(({ verdict, report }) => (verdict === wanted && report ? [report] : []));
  const clean = reportsOf("clean");
  const reports = clean.length > 0 ? clean : reportsOf("generator-limited");
  if (reports.length > clean.length) return { reports, mark: MARKS.limited };
  return { reports, mark: clean.length < rounds ? MARKS.few : "" };
}

/**
 * `text`, then the mark of each row that it depends on.
 * @param {string} text
 * @param {{ mark: string }[]} rows
 */
export function marked(text, ...rows) {
  const marks = Object.values(MARKS).filter((mark) => rows.some((row) => row.mark === mark));
  return `${text} ${marks.join("")}`.trimEnd();
}

/**
 * @param {Report[]} reports
 * @param {string} field
 * @returns {{ median: number, least: number, most: number } | undefined}
 */
export function summarize(reports, field) {
  const values = reports.map((report) => report[field]).filter(Number.isFinite);
  if (values.length === 0) return undefined;
  values.sort((a, b) => a - b);
  const middle = (values.length - 1) / 2;
  const median = (values[Math.floor(middle)] + values[Math.ceil(middle)]) / 2;
  return { median, least: values[0], most: values[values.length - 1] };
}

/**
 * The ratio of medians, if both sides have one.
 * @param {Report[]} reports
 * @param {Report[]} baseline
 * @param {string} field
 */
export function ratio(reports, baseline, field) {
  const [ours, theirs] = [summarize(reports, field), summarize(baseline, field)];
  return ours && theirs?.median ? ours.median / theirs.median : undefined;
}
