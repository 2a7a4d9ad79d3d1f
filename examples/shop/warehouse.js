// The shop's stand-in for a database, which announces each change on the product's channel.

import { setTimeout as sleep } from "node:timers/promises";

const RETRY_MS = 500;

const PRODUCTS = [
  { id: "kettle", name: "Gooseneck kettle", price: 59, stock: 12 },
  { id: "grinder", name: "Hand grinder", price: 84, stock: 7 },
  { id: "dripper", name: "Ceramic dripper", price: 24, stock: 30 },
  { id: "scale", name: "Brewing scale", price: 42, stock: 3 },
  { id: "filters", name: "Paper filters", price: 6, stock: 48 },
  { id: "mug", name: "Stoneware mug", price: 18, stock: 16 },
];

/** @typedef {(typeof PRODUCTS)[number] & { version: number }} Product */

export class Warehouse {
  /**
   * A version tells the newer of two values. It starts at the time, so it rises across restarts.
   * @type {Product[]}
   */
  products = PRODUCTS.map((product) => ({ ...product, version: Date.now() }));
  /** @type {Set<Product>} */
  #announcing = new Set();
  #publish;

  /** @param {import("./publishers.js").Publish} publish */
  constructor(publish) {
    this.#publish = publish;
  }

  /**
   * @param {Product} product
   * @param {number} stock
   */
  setStock(product, stock) {
    product.stock = stock;
    product.version += 1;
    this.#announce(product);
  }

  /**
   * Publishes one change at a time: two in flight could swap, and the older would then be the
   * channel's final value. It retries, since Fanwire can't report a message that never reached it.
   * @param {Product} product
   */
  async #announce(product) {
    if (this.#announcing.has(product)) return;
    this.#announcing.add(product);
    let [announced, failures] = [0, 0];
    while (announced !== product.version) {
      const { id, stock, version } = product;
      try {
        await this.#publish(`stock.${id}`, JSON.stringify({ stock, version }));
        announced = version;
      } catch (error) {
        if (failures++ === 0) console.error(`Cannot publish stock.${id} yet: ${error}`);
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
    this.#announcing.delete(product);
  }
}
