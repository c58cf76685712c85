/** Formatters, linters, type checkers and tests, with one closing count: `deno task test`. */
import { globSync } from "node:fs";
import { ensurePython, environmentProgram } from "../lib/runtime/python.ts";

const deno = Deno.execPath();
const [ruff, mypy, pytest] = ["ruff", "mypy", "pytest"].map(environmentProgram);
const report = await Deno.makeTempFile({ suffix: ".xml" });
const denoTest = [deno, "test", "-A", "--no-check", `--junit-path=${report}`];

const everything = [
  [deno, "fmt", "--check"],
  [deno, "lint"],
  [deno, "check", ...globSync(["lib/**/*.ts", "scripts/*.ts"])],
  [ruff, "format", "--check"],
  [ruff, "check"],
  [mypy],
  [pytest, "-q", `--junit-xml=${report}`],
  [...denoTest, "tests"],
];

await ensurePython("worker", "lab", "dev");
const total = { passed: 0, failed: 0, skipped: 0 };
for (const [program, ...args] of Deno.args.length ? [[...denoTest, ...Deno.args]] : everything) {
  await Deno.writeTextFile(report, "");
  const { success } = await new Deno.Command(program, { args }).spawn().status;
  const xml = await Deno.readTextFile(report);
  const [cases, failed, skipped] = [/<testcase\b/g, /<(failure|error)\b/g, /<skipped\b/g]
    .map((element) => xml.match(element)?.length ?? 0);
  total.passed += cases - failed - skipped;
  total.failed += success ? failed : Math.max(1, failed); // a linter, or a runner that crashed
  total.skipped += skipped;
}
await Deno.remove(report);
const skipped = total.skipped ? `, ${total.skipped} skipped` : "";
console.log(`${total.passed} passed, ${total.failed} failed${skipped}`);
Deno.exitCode = total.failed ? 1 : 0;
