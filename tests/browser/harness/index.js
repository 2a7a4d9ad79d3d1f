// What browser tests share. Each `start` or `open` takes the test, and cleans up when it ends.

export { openPage, openSocket } from "./browser.js";
export { startGateway } from "./gateway.js";
export { startRedis } from "./redis.js";
export { until } from "./until.js";
