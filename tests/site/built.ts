/** The real build, served under a sub-path to a browser that may reach nothing else. */
import { cpSync, existsSync, readFileSync, statSync } from "node:fs";
import { extname, join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { run, tempDir } from "../helpers.ts";

/** Blocking by Playwright's routes would turn the cache off, and so slow every page. */
export const LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

const TYPES = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

/** The repository, with copies of the folders that a test may write in. */
export function sources() {
  const root = tempDir();
  for (const { name } of Deno.readDirSync(packagePath(""))) {
    const [from, to] = [packagePath(name), join(root, name)];
    if (["docs", "notebooks"].includes(name)) cpSync(from, to, { recursive: true });
    else if (name !== "work") Deno.symlinkSync(from, to);
  }
  return root;
}

export function build(root, args = [], repository = "") {
  const env = { TOOLTUTOR_REPOSITORY: repository };
  const script = packagePath("site/build.ts");
  return run(Deno.execPath(), ["run", "-A", script, ...args], { cwd: root, env });
}

/** Any origin may read it, as with a model on the Hub. */
export function serve(folder, prefix) {
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, ({ url }) => {
    const { pathname } = new URL(url);
    const path = join(folder, decodeURI(pathname.slice(prefix.length)));
    const headers = { "access-control-allow-origin": "*" };
    if (!pathname.startsWith(prefix) || !existsSync(path) || !statSync(path).isFile()) {
      return new Response(null, { status: 404, headers });
    }
    headers["content-type"] = TYPES[extname(path)] ?? "application/octet-stream";
    headers["cache-control"] = "max-age=600";
    return new Response(readFileSync(path), { headers });
  });
  const url = `http://127.0.0.1:${server.addr.port}${prefix}`;
  return { url, [Symbol.asyncDispose]: () => server.shutdown() };
}

/** `faults` gets each script error, missing file, and request for anywhere but `servers`. */
export async function watchedPage(browser, ...servers) {
  const context = await browser.newContext({ viewport: { width: 400, height: 800 } });
  const faults = [];
  const isOutside = (href) =>
    /^http/.test(href) && !servers.some(({ url }) => href.startsWith(url));
  context.on("request", (r) => isOutside(r.url()) && faults.push(`outside: ${r.url()}`));
  context.on("response", (r) => r.status() === 404 && faults.push(`missing: ${r.url()}`));
  context.on("weberror", (event) => faults.push(event.error().message));
  return { page: await context.newPage(), faults };
}
