// Decides which runs count, and sums up those that do.

/** @typedef {Record<string, number>} Report The figures in loadgen's line of JSON. */

/**
 * @typedef {object} Outcome
 * @property {"clean" | "generator-limited" | "lost messages" | "failed"} verdict
 * @property {string} [detail]
 * @property {Report} [report]
 */

/** @typedef {Outcome & { scenario: string, server: string, round: number }} Run */

const FAULTS = ["lost", "duplicate", "reordered", "misrouted", "disconnected", "unanswered"];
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
  if (report.generator_busy >= SATURATED && report.server_busy < SATURATED) {
    return { verdict: "generator-limited", report };
  }
  return { verdict: "clean", report };
}

/**
 * The reports behind a row: the clean ones, or for want of any, those that the generator limited.
 * @param {Outcome[]} outcomes
 * @returns {{ reports: Report[], limited: boolean }}
 */
export function usable(outcomes) {
  const reportsOf = (/** @type {Outcome["verdict"]} */ wanted) =>
    outcomes.flatMap(({ verdict, report }) => (verdict === wanted && report ? [report] : []));
  const clean = reportsOf("clean");
  const reports = clean.length > 0 ? clean : reportsOf("generator-limited");
  return { reports, limited: reports.length > clean.length };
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
