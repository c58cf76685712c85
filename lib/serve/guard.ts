/** Who may talk to the server. Any web page that the user opens can send requests to loopback. */
import type { MiddlewareHandler } from "hono";
import { createHash, timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { TooltutorError } from "../base/errors.ts";
import { ApiError } from "./errors.ts";

export const TOKEN_VARIABLE = "TOOLTUTOR_SERVE_TOKEN";
/** Chrome derives the id from `key` in extension/manifest.json, so it is the same everywhere. */
export const EXTENSION_ORIGIN = "chrome-extension://bhemnbaenckmplfnodggolnnddoodncj";
export const ANNOTATE_PATH = "/tooltutor/annotate";

export interface Exposure {
  host: string;
  allowHosts: string[];
}

const unbracketed = (name: string) => name.replace(/^\[(.*)\]$/, "$1");

function isLoopback(name: string): boolean {
  return name === "localhost" || name === "::1" || isIP(name) === 4 && name.startsWith("127.");
}

/** True if other machines may reach the server, directly or through a proxy in `allowHosts`. */
export function isExposed({ host, allowHosts }: Exposure): boolean {
  return !isLoopback(host) || allowHosts.length > 0;
}

export function checkExposure(exposure: Exposure, token?: string): void {
  const odd = exposure.allowHosts.find((name) => !/^[\w.-]+$/.test(name));
  if (odd !== undefined) {
    throw new TooltutorError(`"${odd}" is not a host's name. Give it with no scheme or port.`);
  }
  if (token !== undefined && !/^[!-~]+$/.test(token)) {
    throw new TooltutorError("The token must be printable ASCII, with no space. Choose another.");
  }
  if (token === undefined && isExposed(exposure)) {
    throw new TooltutorError(
      `Other machines could reach this server, so it needs a token. Set ${TOKEN_VARIABLE} to a ` +
        "long random text, such as `openssl rand -hex 24` gives.",
    );
  }
}

/** Stops DNS rebinding, where a web page's own host name is made to resolve to this machine. */
export function checkHost(exposure: Exposure): MiddlewareHandler {
  const names = [exposure.host, hostname(), ...exposure.allowHosts].map((n) => n.toLowerCase());
  const isOurs = (name: string) =>
    isLoopback(name) || isExposed(exposure) && (isIP(name) > 0 || names.includes(name));
  return async (c, next) => {
    const host = c.req.header("host") ?? "";
    const name = host.match(/^(\[.*\]|[^:]*)(:\d+)?$/)?.[1] ?? "";
    if (isOurs(unbracketed(name).toLowerCase())) return await next();
    throw new ApiError(
      403,
      "host_not_allowed",
      `This server does not answer to the Host "${host}". Use its address, or give that name to ` +
        "--allow-host.",
    );
  };
}

/** Programs send no Origin. A browser may come from our own page, or from our extension. */
export const checkOrigin: MiddlewareHandler = async (c, next) => {
  const [origin, host] = [c.req.header("origin"), c.req.header("host")];
  const allowed = [undefined, `http://${host}`, `https://${host}`];
  if (c.req.path === ANNOTATE_PATH) allowed.push(EXTENSION_ORIGIN);
  if (allowed.includes(origin)) return await next();
  throw new ApiError(
    403,
    "origin_not_allowed",
    `Pages from ${origin} may not use this server. Open its own page, or call it from a program.`,
  );
};

export function checkToken(token: string): MiddlewareHandler {
  // Hashed, since the comparison takes only equal lengths.
  const hashed = (text: string) => createHash("sha256").update(text).digest();
  return async (c, next) => {
    const given = c.req.header("authorization")?.match(/^Bearer +(.*)$/i)?.[1] ?? "";
    if (timingSafeEqual(hashed(given), hashed(token))) return await next();
    c.header("WWW-Authenticate", "Bearer");
    throw new ApiError(
      401,
      "invalid_api_key",
      "The token is missing or wrong. Send the server's token as the API key.",
    );
  };
}
