// Subscribes and publishes as any page would, through the browser client.

import { Fanwire } from "../../fanwire.js";
import { GATEWAY, adminKey, bareCredential } from "../api.js";
import { field, find, h, onButton, onSubmit, render } from "../dom.js";
import { kindAndName, plural, reason, words } from "../format.js";
import { badge, name } from "../widgets.js";
import { Log } from "./console-log.js";

/** @import { State, Target } from "../../fanwire.js" */
/** @import { Tone, View } from "../types.js" */

/** @type {Record<State, Tone>} */
const STATE_TONES = {
  connecting: "neutral",
  connected: "good",
  reconnecting: "bad",
  closed: "neutral",
};

/** @returns {View} */
export function consoleView() {
  const log = new Log();
  /** @type {Map<string, {kind: string, name: string, isLive: boolean, end: AbortController}>} */
  const held = new Map();
  /** @type {Fanwire | undefined} */
  let client;
  let credential = "";
  let isGuarded = false;

  /** Connects on first use, so that an open dashboard is not itself a client. */
  function connection() {
    if (client && client.state !== "closed") return client;
    const opened = new Fanwire(GATEWAY, {
      token: credential || adminKey.get(),
      maxBackoffMs: 2000,
    });
    opened.on("state", draw);
    opened.on("error", (error) => log.notice("bad", error.message));
    opened.on("frame", ({ text }) => text.startsWith('{"type":"message"') && log.message(text));
    opened.on("stale", ({ targets }) => {
      for (const target of targets) {
        const label = labelOf(kindAndName(target));
        if (target.reason === "ended") held.delete(label);
        log.notice("warning", `Messages to ${label} may be missing (${target.reason}).`);
      }
      draw();
    });
    held.clear();
    return (client = opened);
  }

  function draw() {
    if (client?.state === "closed") held.clear();
    render(find("#console-link"), client && badge(STATE_TONES[client.state], words(client.state)));
    const chips = [...held].map(([label, { kind, name: text, isLive }]) =>
      h(
        "li.chip",
        {},
        h("span.muted", {}, isLive ? kind : `${kind}, waiting`),
        name(text),
        h(
          "button.small",
          { type: "button", value: label, "aria-label": `Unsubscribe from ${label}` },
          "×",
        ),
      ),
    );
    render(find("#held"), ...chips);
  }

  onSubmit("#subscribe", async () => {
    const [gateway, chosen] = [connection(), chosenIn("#subscribe")];
    const label = labelOf(chosen);
    if (held.has(label)) return log.notice("neutral", `Already subscribed to ${label}.`);
    const entry = { ...chosen, isLive: false, end: new AbortController() };
    held.set(label, entry);
    draw();
    try {
      // The log takes messages from the raw frames instead.
      await gateway.subscribe(targetOf(chosen), () => {}, { signal: entry.end.signal });
      entry.isLive = true;
      log.notice("good", `Subscribed to ${label}.`);
    } catch (error) {
      if (entry.end.signal.aborted) return;
      held.delete(label);
      log.notice("bad", reason(error));
    }
    draw();
  });

  onButton("#held", (label) => {
    held.get(label)?.end.abort();
    held.delete(label);
    log.notice("neutral", `Unsubscribed from ${label}.`);
    field("#subscribe [name=target]").focus();
    draw();
  });

  onSubmit("#publish", async () => {
    const [gateway, chosen] = [connection(), chosenIn("#publish")];
    const target = chosen.kind === "shard" ? { shard: chosen.name } : { channel: chosen.name };
    draw();
    try {
      const { receivers } = await gateway.publish(target, field("#publish textarea").value);
      log.notice("neutral", `Published to ${labelOf(chosen)}: ${plural(receivers, "receiver")}.`);
    } catch (error) {
      log.notice("bad", reason(error));
    }
  });

  onSubmit("#credential", () => {
    credential = bareCredential(field("#credential input").value);
    client?.close();
    const which = credential ? "the credential that you entered" : "the admin key";
    log.notice("neutral", `Starting afresh with ${which}.`);
    connection();
    draw();
  });

  const showCommand = () => render(find("#curl"), curlCommand(isGuarded));
  find("#publish").addEventListener("input", showCommand);

  return {
    open: showCommand,
    update({ stats }) {
      isGuarded = stats.access === "guarded";
      find("#credential").hidden = !isGuarded;
    },
  };
}

/** @typedef {{kind: string, name: string}} Choice */

/**
 * The name is not trimmed, since the gateway trims none.
 * @param {string} form
 * @returns {Choice}
 */
const chosenIn = (form) => ({
  kind: field(`${form} [name=kind]`).value,
  name: field(`${form} [name=target]`).value,
});

/** @param {Choice} choice */
const labelOf = ({ kind, name }) => `${kind} "${name}"`;

/** @param {Choice} choice */
const targetOf = ({ kind, name }) => /** @type {Target} */ ({ [kind]: name });

/** @param {boolean} needsKey */
function curlCommand(needsKey) {
  /** @param {string} text */
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const { kind, name } = chosenIn("#publish");
  const parts = [
    `curl ${quoted(`${GATEWAY}v1/${kind}s/${encodeURIComponent(name)}`)}`,
    needsKey && '-H "Authorization: Bearer $KEY"',
    `--data-raw ${quoted(field("#publish textarea").value)}`,
  ];
  return parts.filter(Boolean).join(" \\\n  ");
}
