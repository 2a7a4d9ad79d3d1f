// Shows every setting with its origin, and applies changes to those that can change live.

import { Refusal, call } from "../api.js";
import { field, find, h, onSubmit, render } from "../dom.js";
import { plural, reason } from "../format.js";
import { badge } from "../widgets.js";
import { fixedSettings, keepCard, liveSettings } from "./settings-layout.js";

/** @import { Setting, View } from "../types.js" */

/** Digits, perhaps grouped in threes. A full stop is refused: it could be a decimal point. */
const WHOLE_NUMBER = /^(\d{1,15}|\d{1,3}([,_\s]\d{3}){1,4})$/;

/**
 * @param {() => void} refreshStats
 * @returns {View}
 */
export function settingsView(refreshStats) {
  const form = /** @type {HTMLFormElement} */ (find("#settings-form"));
  const [outcome, filter] = [find("#settings-outcome"), field("#settings-filter")];
  /** @type {Record<string, Setting>} */
  let config = {};
  let hasPool = false;

  const inputs = () => [...form.querySelectorAll("input")];
  const edited = () => inputs().filter((input) => input.value.trim() !== input.defaultValue);
  const drawFixed = () => render(find("#settings-fixed"), fixedSettings(config, filter.value));

  /**
   * Shows the gateway's settings, under any edits that have not been applied.
   * @param {Record<string, Setting>} fetched
   * @param {HTMLInputElement[]} edits
   */
  function draw(fetched, edits) {
    const typed = new Map(edits.map(({ name, value }) => [name, value]));
    config = fetched;
    render(find("#settings-fields"), ...liveSettings(config, hasPool));
    for (const input of inputs()) input.value = typed.get(input.name) ?? input.defaultValue;
    render(find("#settings-keep"), keepCard(config));
    drawFixed();
    markEdits();
  }

  function markEdits() {
    const edits = edited();
    for (const input of inputs()) {
      input.classList.toggle("edited", edits.includes(input));
      input.ariaInvalid = null;
    }
    const pending = `${plural(edits.length, "change")} not applied yet.`;
    render(outcome, edits.length > 0 && h("span.muted", {}, pending));
  }

  /** @param {string | null | undefined} name */
  function focusOn(name) {
    const input = inputs().find((candidate) => candidate.name === name);
    input?.focus();
    input?.select();
    return input;
  }

  /** @param {HTMLInputElement} input */
  function valueOf({ name, value }) {
    const text = value.trim();
    if (typeof config[name].value !== "number") return text;
    if (WHOLE_NUMBER.test(text)) return Number(text.replace(/\D/g, ""));
    const message = `${name}: expected a whole number, such as 5000.`;
    throw new Refusal(400, { message, setting: name });
  }

  async function apply() {
    const edits = edited();
    if (!edits.length) return render(outcome, h("span.muted", {}, "No value has been changed."));
    try {
      const changes = Object.fromEntries(edits.map((input) => [input.name, valueOf(input)]));
      draw((await call("PATCH", "config", changes)).answer, []);
      render(outcome, badge("good", `Applied ${plural(edits.length, "change")}, until restart.`));
      refreshStats();
    } catch (error) {
      const isRefused = error instanceof Refusal;
      const effect = isRefused ? "Nothing was changed." : "The change may not have been applied.";
      render(outcome, badge("bad", `${effect} ${reason(error)}`));
      const input = isRefused && focusOn(error.setting);
      if (input) input.ariaInvalid = "true";
    }
  }

  onSubmit("#settings-form", apply);
  form.addEventListener("input", markEdits);
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    draw(config, []);
  });
  filter.addEventListener("input", drawFixed);

  return {
    update({ stats }) {
      hasPool = stats.pool !== null;
    },
    async open(query) {
      try {
        draw((await call("GET", "config")).answer, edited());
      } catch (error) {
        return render(outcome, badge("bad", reason(error)));
      }
      const wanted = query.get("name");
      if (!wanted || focusOn(wanted)) return;
      filter.value = wanted;
      drawFixed();
      filter.focus();
    },
  };
}
