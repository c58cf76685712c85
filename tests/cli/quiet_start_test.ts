import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { run, tempDir } from "../helpers.ts";

Deno.test("`tt init` on a new machine fetches little, says little and names the next step", async () => {
  const [cwd, cache] = [tempDir(), tempDir()];
  const PATH = [dirname(Deno.execPath()), Deno.env.get("PATH")].join(delimiter);
  const env = { PATH, DENO_DIR: cache, TOOLTUTOR_HOME: tempDir() };
  const init = () => run(packagePath("bin/tt"), ["init"], { cwd, env });
  const { stdout, stderr } = await init();
  assert.match(stderr, /^Fetching .*\n$/);
  assert.match(stdout, /^Created config\.yaml, .*\nNext: `tt lab`.*\n$/);
  const [registry] = readdirSync(join(cache, "npm"));
  const packages = readdirSync(join(cache, "npm", registry));
  assert.ok(packages.includes("yaml") && packages.length < 10, packages.join());
  assert.ok(readFileSync(join(cwd, "config.yaml"), "utf8").split("\n").length <= 16);
  assert.equal((await init()).stderr, "");
});
