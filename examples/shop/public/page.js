// Live stock: subscribe, then fetch, and fetch again whenever Fanwire says `stale`.

import { Fanwire } from "../../../static/fanwire.js";

const RETRY_MS = 1_000;
const FETCH_TIMEOUT_MS = 5_000;
const LOW_STOCK = 5;

/** @typedef {import("../warehouse.js").Product} Product */

/** @type {Map<string, { label: HTMLElement, version: number }>} */
const shown = new Map();
/** Channels that have lost Redis, and so may be changing unseen. */
const interrupted = new Set();
let subscribed = false;
let fetchesUnderWay = 0;

const fanwire = new Fanwire(await persist(() => get("gateway")), { token: () => get("token") });
fanwire.on("state", showStatus);
fanwire.on("error", (error) => console.warn(error));
fanwire.on("stale", ({ targets }) => {
  for (const { reason, ...target } of targets) {
    if (reason === "interrupted") interrupted.add(JSON.stringify(target));
    else interrupted.delete(JSON.stringify(target));
  }
  refresh();
});

/** @type {Product[]} */
const products = await persist(() => get("products"));
products.forEach(addCard);
await Promise.all(products.map(({ id }) => persist(() => watch(id))));
subscribed = true;
// Stock may have changed between the first fetch and the subscriptions.
refresh();

/** @param {string} id */
function watch(id) {
  return fanwire.subscribe(`stock.${id}`, (update) => showStock(id, update), { throttleMs: 100 });
}

async function refresh() {
  fetchesUnderWay += 1;
  showStatus();
  for (const product of await persist(() => get("products"))) showStock(product.id, product);
  fetchesUnderWay -= 1;
  showStatus();
}

/** @param {Product} product */
function addCard(product) {
  const template = /** @type {HTMLTemplateElement} */ (find("#product"));
  const card = document.importNode(template.content, true);
  find("li", card).id = product.id;
  find("h2", card).textContent = product.name;
  find(".price", card).textContent = `€${product.price}`;
  shown.set(product.id, { label: find(".stock", card), version: 0 });
  find("#products").append(card);
  showStock(product.id, product);
}

/**
 * @param {string} id
 * @param {{ stock: number, version: number }} update
 */
function showStock(id, { stock, version }) {
  const card = shown.get(id);
  // A fetch and a message can overtake each other.
  if (!card || !(version > card.version)) return;
  card.version = version;
  card.label.textContent = stock === 0 ? "Sold out" : `${stock} in stock`;
  card.label.dataset.level = stock === 0 ? "none" : stock <= LOW_STOCK ? "low" : "plenty";
}

function showStatus() {
  const connected = fanwire.state === "connected" && subscribed && interrupted.size === 0;
  const live = connected && fetchesUnderWay === 0;
  const trouble = fanwire.state === "closed" ? "Disconnected" : "Connecting…";
  document.body.classList.toggle("live", live);
  find("#status").textContent = live ? "Live" : connected ? "Updating…" : trouble;
}

/** @param {string} name */
async function get(name) {
  const response = await fetch(`/api/${name}`, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
  if (!response.ok) throw new Error(`/api/${name} answered ${response.status}`);
  return response.json();
}

/**
 * Tries until it works.
 * @template T
 * @param {() => Promise<T>} attempt
 */
async function persist(attempt) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      console.warn(error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/**
 * @param {string} selector
 * @param {ParentNode} [parent]
 */
function find(selector, parent = document) {
  return /** @type {HTMLElement} */ (parent.querySelector(selector));
}
