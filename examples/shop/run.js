// Runs the gateway, the shop and some customers, until Ctrl-C.

import { spawn } from "node:child_process";
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

import { throughGateway, throughRedis } from "./publishers.js";
import { serve } from "./server.js";
import { Warehouse } from "./warehouse.js";

const USAGE =
  "Usage: node examples/shop/run.js [--redis URL] [--port 3000] [--gateway-port 8080] [--no-customers]";
const CUSTOMER_EVERY_MS = 700;

function readFlags() {
  try {
    return parseArgs({
      options: {
        redis: { type: "string" },
        port: { type: "string", default: "3000" },
        "gateway-port": { type: "string", default: "8080" },
        "no-customers": { type: "boolean" },
      },
    }).values;
  } catch (error) {
    return fail(`${error}\n${USAGE}`, 2);
  }
}

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message, code = 1) {
  console.error(message);
  process.exit(code);
}

/**
 * Runs the gateway for as long as this process lives, and resolves once it listens.
 * @param {Record<string, string | undefined>} settings
 */
async function startGateway(settings) {
  const binary = process.env.GATEWAY_BINARY;
  const [program, ...args] = binary ? [binary] : ["cargo", "run", "--release", "--"];
  const config = fileURLToPath(new URL("fanwire.toml", import.meta.url));
  const gateway = spawn(program, [...args, "--config", config], {
    cwd: binary ? undefined : new URL("../..", import.meta.url),
    env: { ...process.env, ...settings },
    stdio: ["ignore", "pipe", "inherit"],
  });
  gateway.on("error", (error) => fail(`Cannot run ${program}: ${error.message}`));
  gateway.on("exit", (code) => process.exit(code ?? 1));
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => gateway.kill());
  process.on("exit", () => gateway.kill());
  await once(gateway.stdout, "data");
}

/**
 * Sells one of something, or restocks it if it is sold out.
 * @param {Warehouse} warehouse
 */
function visit(warehouse) {
  const product = warehouse.products[randomInt(warehouse.products.length)];
  warehouse.setStock(product, product.stock > 0 ? product.stock - 1 : randomInt(5, 25));
}

const flags = readFlags();
const [apiKey, jwtSecret] = [randomBytes(32).toString("hex"), randomBytes(32).toString("hex")];
const gatewayAddress = `127.0.0.1:${flags["gateway-port"]}`;
const gatewayUrl = `http://${gatewayAddress}`;
const shopUrl = `http://127.0.0.1:${flags.port}`;
const warehouse = new Warehouse(
  flags.redis ? throughRedis(flags.redis) : throughGateway(gatewayUrl, apiKey),
);

await serve(Number(flags.port), { warehouse, gatewayUrl, jwtSecret, tokenSeconds: 60 }).catch(
  (error) => fail(`Cannot serve the shop at ${shopUrl}. Choose another --port. ${error.message}`),
);
await startGateway({
  FANWIRE_LISTEN: gatewayAddress,
  FANWIRE_REDIS__URL: flags.redis,
  FANWIRE_ALLOWED_ORIGINS: JSON.stringify([shopUrl, `http://localhost:${flags.port}`]),
  FANWIRE_AUTH__JWT_SECRET: jwtSecret,
  FANWIRE_AUTH__KEYS__WAREHOUSE__KEY: apiKey,
});
if (!flags["no-customers"]) setInterval(() => visit(warehouse), CUSTOMER_EVERY_MS);
console.log(`The shop is open at ${shopUrl}`);
