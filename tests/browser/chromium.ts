import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { IN_CI } from "../helpers.ts";

const executablePath = Deno.env.get("CHROMIUM") ??
  Deno.env.get("PATH").split(delimiter)
    .flatMap((folder) =>
      ["chromium", "chromium-browser", "google-chrome"].map((n) => join(folder, n))
    )
    .find((path) => existsSync(path));

const args = ["--disable-background-networking", "--disable-component-update", "--disable-quic"];

export const launchChromium = () => chromium.launch({ executablePath, args });

export function testWithChromium(name, fn) {
  const ignore = !executablePath && !IN_CI;
  Deno.test({ name: ignore ? `${name} (needs Chromium)` : name, ignore, fn });
}
