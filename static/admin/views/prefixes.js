// Shares out the targets by the first word of their names, which is how a leak shows itself.

import { call } from "../api.js";
import { kindAndName } from "../format.js";

/** @import { Target } from "../types.js" */

/** Each costs the gateway at most two searches. */
const MAX_PREFIXES = 4;
/** The search stops once no more than this share of the targets is unexplained. */
const REMAINDER = 0.1;

/** @param {string} text */
export const escapeGlob = (text) => text.replace(/[*?[\\]/g, "\\$&");

/**
 * A cut list is no fair sample, since ties come in order of name. So it only suggests prefixes, and
 * the gateway counts them. A large prefix can be missed, but each count is true.
 * @param {Target[]} listed
 * @param {number} total
 * @param {string} connection Empty for all of them.
 * @returns {Promise<[prefix: string, count: number][]>} The largest first.
 */
export async function countPrefixes(listed, total, connection) {
  if (listed.length === total) return tally(listed).slice(0, MAX_PREFIXES);
  /** @param {string} match */
  const search = async (match) => {
    const query = new URLSearchParams({ match, ...(connection && { connection }) });
    return (await call("GET", `targets?${query}`)).answer;
  };
  /** @type {Map<string, number>} */
  const counts = new Map();
  const unseen = () => tally(listed).find(([prefix]) => !counts.has(prefix))?.[0];
  let unexplained = total;
  while (counts.size < MAX_PREFIXES && unexplained > total * REMAINDER) {
    if (!unseen() && counts.size) {
      const initials = [...counts.keys()].map((prefix) => `\\${[...prefix][0]}`);
      listed = (await search(`[^${initials.join("")}]*`)).targets;
    }
    const prefix = unseen();
    if (!prefix) break;
    const found = (await search(`${escapeGlob(prefix)}*`)).total;
    counts.set(prefix, found);
    unexplained -= found;
  }
  return [...counts].sort(([, a], [, b]) => b - a);
}

/**
 * The prefixes that come more than once, the commonest first.
 * @param {Target[]} targets
 */
function tally(targets) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const target of targets) {
    const prefix = kindAndName(target).name.match(/^.+?[.:/_-]/)?.[0];
    if (prefix) counts.set(prefix, (counts.get(prefix) ?? 0) + 1);
  }
  return [...counts].filter(([, count]) => count > 1).sort(([, a], [, b]) => b - a);
}
