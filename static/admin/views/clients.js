// Who is connected, and how others have left.

import { call } from "../api.js";
import { find, h, onButton, render } from "../dom.js";
import { bytes, count, reason, words } from "../format.js";
import { badge, card, empty, facts, name, table } from "../widgets.js";
import { listing } from "./listing.js";

/** @import { Client, View } from "../types.js" */

const TRANSPORTS = { websocket: "WebSocket", events: "Server-Sent Events" };

/** @returns {View} */
export function clientsView() {
  const dialog = /** @type {HTMLDialogElement} */ (find("#disconnect"));
  const outcome = find("#clients-outcome");
  /** @type {Client[]} */
  let listed = [];
  let chosen = "";

  const load = listing({
    view: "clients",
    noun: "client",
    filters: (query) => ({ match: query.get("match") ?? "" }),
    draw(/** @type {Client[]} */ clients, isFiltered) {
      listed = clients;
      if (clients.length) return [clientsTable(clients)];
      return [empty(isFiltered ? "No client matches." : "No client is connected.")];
    },
  });

  onButton("#clients-results", (id) => {
    const user = listed.find((client) => client.id === id)?.user;
    chosen = id;
    render(find("#disconnect-who"), id, user && " · ", user && name(user));
    dialog.showModal();
  });
  find("#disconnect-cancel").addEventListener("click", () => dialog.close());
  find("#disconnect-confirm").addEventListener("click", async () => {
    const id = chosen;
    dialog.close();
    // The button that had the focus is about to go, or to stand for another client.
    find("#clients-title").focus();
    const result = await call("DELETE", `clients/${encodeURIComponent(id)}`).then(
      () => badge("good", `Disconnected ${id}.`),
      (error) => badge("bad", reason(error)),
    );
    await load();
    render(outcome, result);
  });
  // An open dialog would leave the page inert even when its view is hidden.
  new MutationObserver(() => find("#clients-view").hidden && dialog.close()).observe(
    find("#clients-view"),
    { attributeFilter: ["hidden"] },
  );

  return {
    open() {
      render(outcome);
      load();
    },
    update({ stats }) {
      const endings = Object.entries(stats.clients.closed).filter(([, times]) => times > 0);
      const figures = facts(endings.map(([ending, times]) => [words(ending), count(times)]));
      render(
        find("#clients-departures"),
        endings.length > 0 &&
          card("Departures", "Why connections have ended since start.", figures),
      );
    },
  };
}

/** @param {Client[]} clients */
function clientsTable(clients) {
  /** @param {Client} client */
  const disconnect = ({ id }) =>
    h("button.small", { value: id, "aria-label": `Disconnect ${id}` }, "Disconnect");
  return table(clients, [
    { title: "Client", cell: (client) => h("span.name.unbroken", {}, client.id) },
    {
      title: "User",
      cell: ({ user }) => (user === null ? h("span.muted", {}, "none") : name(user)),
    },
    { title: "Transport", cell: (client) => TRANSPORTS[client.transport] },
    { title: "Subscriptions", style: "number", cell: (client) => count(client.subscriptions) },
    { title: "Queued", style: "number", cell: (client) => bytes(client.queued_bytes) },
    { title: "Action", style: "number", cell: disconnect },
  ]);
}
