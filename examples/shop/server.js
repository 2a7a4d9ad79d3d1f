// The shop's own web server. It holds no connection open: that is the gateway's job.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

import { visitorToken } from "./token.js";

/** @type {Record<string, [type: string, file: string]>} */
const FILES = {
  "GET /": ["text/html", "public/index.html"],
  "GET /page.css": ["text/css", "public/page.css"],
  "GET /page.js": ["text/javascript", "public/page.js"],
  "GET /static/fanwire.js": ["text/javascript", "../../static/fanwire.js"],
};

/**
 * @typedef {object} Shop
 * @property {import("./warehouse.js").Warehouse} warehouse
 * @property {string} gatewayUrl Where pages reach the gateway.
 * @property {string} jwtSecret
 * @property {number} tokenSeconds
 */

/**
 * @param {number} port
 * @param {Shop} shop
 */
export async function serve(port, shop) {
  const server = createServer(async (request, response) => {
    const [status, type, body] = await answer(request, shop);
    const headers = { "content-type": `${type}; charset=utf-8`, "cache-control": "no-store" };
    response.writeHead(status, headers).end(body);
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return server;
}

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {Shop} shop
 * @returns {Promise<[status: number, type: string, body: string | Buffer]>}
 */
async function answer({ method, url = "" }, { warehouse, gatewayUrl, jwtSecret, tokenSeconds }) {
  const [path, search] = url.split("?");
  const route = `${method} ${path}`;
  if (route in FILES) {
    const [type, file] = FILES[route];
    return [200, type, await readFile(new URL(file, import.meta.url))];
  }
  switch (route) {
    case "GET /api/gateway":
      return json(200, gatewayUrl);
    case "GET /api/token":
      return json(200, visitorToken(jwtSecret, tokenSeconds));
    case "GET /api/products":
      return json(200, warehouse.products);
    case "PUT /api/stock":
      return setStock(warehouse, new URLSearchParams(search));
    default:
      return json(404, { message: `There is no ${route}.` });
  }
}

/**
 * @param {Shop["warehouse"]} warehouse
 * @param {URLSearchParams} query
 */
function setStock(warehouse, query) {
  const product = warehouse.products.find(({ id }) => id === query.get("product"));
  if (!product) {
    const known = warehouse.products.map(({ id }) => id).join(", ");
    return json(404, { message: `There is no such product. Choose from ${known}.` });
  }
  const stock = query.get("stock") ?? "";
  if (!/^\d{1,6}$/.test(stock)) {
    return json(400, { message: "The stock must be a whole number from 0 to 999999." });
  }
  warehouse.setStock(product, Number(stock));
  return json(200, product);
}

/**
 * @param {number} status
 * @param {unknown} value
 * @returns {[number, string, string]}
 */
function json(status, value) {
  return [status, "application/json", JSON.stringify(value)];
}
