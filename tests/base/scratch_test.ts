import assert from "node:assert/strict";
import { globSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { packagePath, writeText, writeWhole } from "../../lib/base/files.ts";
import { tempDir, tempFile, until } from "../helpers.ts";

const drafts = (folder) => readdirSync(folder).filter((name) => name.startsWith(".draft-tool"));

Deno.test("a killed write's draft is cleared by the next, and a live one's is not", async () => {
  const folder = tempDir();
  const merged = join(folder, "merged");
  await writeText(join(merged, "weights"), "old");
  await writeText(join(folder, ".draft-letter/to_ada.txt"), "mine");
  const script = tempFile(
    `import { writeText, writeWhole } from ${JSON.stringify(packagePath("lib/base/files.ts"))};
    await writeWhole(Deno.args[0], async (draft) => {
      await writeText(draft + "/weights", "half");
      await new Promise((end) => setTimeout(end, 600_000));
    });`,
    "write.ts",
  );
  const args = ["run", "-A", "--config", packagePath("deno.json"), script, merged];
  const child = new Deno.Command(Deno.execPath(), { args }).spawn();
  try {
    await until(() => globSync(".draft-*/files/merged/weights", { cwd: folder }).length);
    await writeText(join(folder, "other"), "");
    assert.equal(drafts(folder).length, 1);
  } finally {
    child.kill("SIGKILL");
    await child.status;
  }
  assert.equal(drafts(folder).length, 1);
  assert.equal(readFileSync(join(merged, "weights"), "utf8"), "old");

  await writeWhole(merged, Deno.mkdir);
  assert.deepEqual(readdirSync(folder).sort(), [".draft-letter", "merged", "other"]);
  assert.deepEqual(readdirSync(merged), []);
});

Deno.test("writes that sweep one folder at once leave each other alone", async () => {
  const folder = tempDir();
  const names = Array.from({ length: 60 }, (_, at) => `${at}`);
  await Promise.all(names.map((name) => writeText(join(folder, name), name)));
  assert.deepEqual(readdirSync(folder).sort(), names.toSorted());
});
