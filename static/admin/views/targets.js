// What clients are subscribed to, and so what fills the pool.

import { field, find, h, render } from "../dom.js";
import { count, kindAndName, percent } from "../format.js";
import { currentPlace, linkTo } from "../links.js";
import { empty, name, table } from "../widgets.js";
import { listing } from "./listing.js";

/** @import { HeldTarget, Pool, View } from "../types.js" */

const FAMILIES_SHOWN = 6;

/** @returns {View} */
export function targetsView() {
  const select = field("#targets-search [name=connection]");
  /** @type {Pool | null} */
  let pool = null;

  const load = listing({
    view: "targets",
    noun: "target",
    filters: (query) => ({
      match: toGlob(query.get("match") ?? ""),
      connection: query.get("connection") ?? "",
    }),
    draw: (/** @type {HeldTarget[]} */ targets, isFiltered) =>
      targets.length
        ? [families(targets), targetsTable(targets, pool !== null)]
        : [empty(isFiltered ? "No target matches." : "Nobody is subscribed to anything.")],
  });
  select.addEventListener("change", () => select.form?.requestSubmit());

  return {
    open: load,
    update({ stats }) {
      pool = stats.pool;
      find("#targets-pool").hidden = !pool;
      const labels = new Map(pool?.connections.map(({ id, node }) => [`${id}`, `${id} · ${node}`]));
      const chosen = currentPlace().query.get("connection") ?? "";
      if (chosen && !labels.has(chosen)) labels.set(chosen, `${chosen} · closed`);
      const options = [...labels].map(([value, label]) => h("option", { value }, label));
      render(select, h("option", { value: "" }, "All"), ...options);
      select.value = chosen;
    },
  };
}

/**
 * Plain text is looked for anywhere in a name.
 * @param {string} typed
 */
function toGlob(typed) {
  return typed === "" || /[*?]/.test(typed) ? typed : `*${escapeGlob(typed)}*`;
}

/** @param {string} text */
const escapeGlob = (text) => text.replace(/[*?[\\]/g, "\\$&");

/**
 * Groups the names by their first word, which is how a leak of subscriptions shows itself.
 * @param {HeldTarget[]} targets
 */
function families(targets) {
  /** @type {Map<string, number>} */
  const sizes = new Map();
  for (const target of targets) {
    const prefix = kindAndName(target).name.match(/^.+?[.:/_-]/)?.[0];
    if (prefix) sizes.set(prefix, (sizes.get(prefix) ?? 0) + 1);
  }
  const largest = [...sizes].filter(([, size]) => size > 1).sort(([, a], [, b]) => b - a);
  const connection = currentPlace().query.get("connection") ?? "";
  const chips = largest.slice(0, FAMILIES_SHOWN).map(([prefix, size]) => {
    const href = linkTo("targets", { match: `${escapeGlob(prefix)}*`, connection });
    const share = h("span.muted", {}, percent(size, targets.length));
    return h("li", {}, h("a.chip", { href }, name(`${prefix}*`), " ", share));
  });
  const label = "Commonest prefixes in this list";
  return h(
    "div.families",
    { hidden: !chips.length },
    h("span.muted", {}, label),
    h("ul.chips", { "aria-label": label }, ...chips),
  );
}

/**
 * @param {HeldTarget[]} targets
 * @param {boolean} hasPool
 */
function targetsTable(targets, hasPool) {
  const rows = targets.map((target) => ({ ...target, ...kindAndName(target) }));
  /** @param {HeldTarget} target */
  const holder = ({ connection }) =>
    connection === null
      ? "–"
      : h("a", { href: linkTo("targets", { connection }) }, `${connection}`);
  return table(rows, [
    { title: "Name", style: "wide", cell: (row) => name(row.name) },
    { title: "Kind", cell: (row) => row.kind },
    { title: "Subscribers", style: "number", cell: (row) => count(row.subscribers) },
    ...(hasPool ? [{ title: "Connection", style: "number", cell: holder }] : []),
  ]);
}
