// What the lists of targets and clients share. A list can be costly for the gateway to make, so it
// is fetched only when asked for, and says when that was.

import { call } from "../api.js";
import { find, h, onSubmit, render } from "../dom.js";
import { clock, count, plural, reason } from "../format.js";
import { currentPlace, linkTo } from "../links.js";

/** @import { Child } from "../dom.js" */

const USUAL_LIMIT = 100;
const GREATEST_LIMIT = 1000;

/**
 * @template Item
 * @param {object} options
 * @param {"targets" | "clients"} options.view Names the view, its route and its answer's list.
 * @param {string} options.noun
 * @param {(query: URLSearchParams) => Record<string, string>} options.filters For the API.
 * @param {(items: Item[], isFiltered: boolean, total: number) => Child[]} options.draw
 * @returns {() => Promise<void>} Fetches and shows the list that the address asks for.
 */
export function listing({ view, noun, filters, draw }) {
  const form = /** @type {HTMLFormElement} */ (find(`#${view}-search`));
  const controls = /** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("[name]"));
  const results = find(`#${view}-results`);
  let latestTurn = 0;

  const typed = () =>
    Object.fromEntries([...controls].map(({ name, value }) => [name, value.trim()]));

  onSubmit(`#${view}-search`, () => {
    const address = linkTo(view, typed());
    if (address === location.hash) load();
    else location.hash = address;
  });

  async function load() {
    const turn = ++latestTurn;
    const { query } = currentPlace();
    for (const control of controls) control.value = query.get(control.name) ?? "";
    const asked = Object.entries(filters(query)).filter(([, value]) => value !== "");
    const limit = query.has("more") ? GREATEST_LIMIT : USUAL_LIMIT;
    const search = new URLSearchParams([...asked, ["limit", `${limit}`]]);
    results.ariaBusy = "true";
    const outcome = await call("GET", `${view}?${search}`).catch((error) => ({ error }));
    if (turn !== latestTurn) return;
    results.ariaBusy = null;
    if ("error" in outcome) {
      return render(results, h("p.error", { role: "alert" }, reason(outcome.error)));
    }
    const { total, [view]: items } = outcome.answer;
    render(results, summary(items.length, total, query), ...draw(items, asked.length > 0, total));
  }

  /**
   * @param {number} shown
   * @param {number} total
   * @param {URLSearchParams} query
   */
  function summary(shown, total, query) {
    const part = shown < total ? `The first ${count(shown)} of ` : "";
    const more = linkTo(view, { ...Object.fromEntries(query), more: 1 });
    const canGrow = shown < total && !query.has("more");
    return h(
      "p.summary.muted",
      { role: "status" },
      `${part}${plural(total, noun)}, as of ${clock(Date.now())}. `,
      canGrow && h("a", { href: more }, `Show up to ${count(GREATEST_LIMIT)}`),
    );
  }

  return load;
}
