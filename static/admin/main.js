// Puts on screen the view that the address names, as far as the link to the gateway allows.

import { find } from "./dom.js";
import { currentPlace } from "./links.js";
import { Monitor } from "./monitor.js";
import { showStatus } from "./status.js";
import { clientsView } from "./views/clients.js";
import { consoleView } from "./views/console.js";
import { overviewView } from "./views/overview.js";
import { settingsView } from "./views/settings.js";
import { signInForm } from "./views/sign-in.js";
import { targetsView } from "./views/targets.js";

/** @import { Link } from "./monitor.js" */
/** @import { View } from "./types.js" */

const monitor = new Monitor(onLink);
const refresh = () => monitor.poll();
const showSignIn = signInForm(refresh);

/** @type {Record<string, View>} */
const views = {
  overview: overviewView(),
  targets: targetsView(),
  clients: clientsView(),
  settings: settingsView(refresh),
  console: consoleView(),
};

/** @type {Link | undefined} */
let link;

/** @param {Link} next */
function onLink(next) {
  showStatus(next);
  document.body.dataset.link = next.name;
  // A resting page is only dimmed, so that it keeps its scroll position and its focus.
  if (next.name === "resting") return;
  showSignIn(next.name === "locked" ? next.refusal : undefined);
  const hasChanged = next.name !== link?.name;
  link = next;
  show(hasChanged);
}

/** @param {boolean} isOpening */
function show(isOpening) {
  const { view, query } = currentPlace();
  const current = Object.hasOwn(views, view) ? view : "overview";
  // Old figures would pass for new ones. The console holds none, and tells of its own link.
  const isShown = link?.name === "live" || (link?.name === "lost" && current === "console");
  for (const name of Object.keys(views)) {
    find(`#${name}-view`).hidden = !isShown || name !== current;
    find(`nav [href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  if (link?.name !== "live") return;
  views[current].update?.(link.reading);
  if (isOpening) views[current].open?.(query);
}

window.addEventListener("hashchange", () => show(true));
refresh();
