import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { IN_CI, tempDir } from "../helpers.ts";

const executablePath = Deno.env.get("CHROMIUM") ??
  Deno.env.get("PATH").split(delimiter)
    .flatMap((folder) =>
      ["chromium", "chromium-browser", "google-chrome"].map((n) => join(folder, n))
    )
    .find((path) => existsSync(path));

const args = ["--disable-background-networking", "--disable-component-update", "--disable-quic"];

export const launchChromium = (...more) =>
  chromium.launch({ executablePath, args: [...args, ...more] });

/** Extensions need a profile. The flag lets the protocol load one and press its button. */
export const launchForExtensions = () =>
  chromium.launchPersistentContext(tempDir(), {
    executablePath,
    args: [...args, "--enable-unsafe-extension-debugging"],
    ignoreDefaultArgs: ["--disable-extensions"],
  });

/** A site of the test's own, on another port than the server's. */
export function site(markup) {
  const hostname = "127.0.0.1";
  const headers = { "content-type": "text/html; charset=utf-8" };
  const server = Deno.serve(
    { hostname, port: 0, onListen() {} },
    () => new Response(markup, { headers }),
  );
  const url = `http://${hostname}:${server.addr.port}/`;
  return { url, [Symbol.asyncDispose]: () => server.shutdown() };
}

export function testWithChromium(name, fn) {
  const ignore = !executablePath && !IN_CI;
  Deno.test({ name: ignore ? `${name} (needs Chromium)` : name, ignore, fn });
}
