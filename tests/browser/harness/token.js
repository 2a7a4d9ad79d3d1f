import { createHmac } from "node:crypto";

export const JWT_SECRET = "a secret that only these tests use";

/** A JWT for a gateway whose `auth.jwt_secret` is JWT_SECRET. */
export function signToken({ subscribe = ["*"], publish = [], seconds = 3600, user = "ada" } = {}) {
  const exp = Math.ceil(Date.now() / 1000) + seconds;
  const signed = [{ alg: "HS256" }, { sub: user, exp, fanwire: { subscribe, publish } }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${signed}.${createHmac("sha256", JWT_SECRET).update(signed).digest("base64url")}`;
}
