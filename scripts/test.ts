/** Formatters, linters, type checkers and tests, with one closing count: `deno task test`. */
import { globSync } from "node:fs";
import { ensurePython, environmentProgram } from "../lib/runtime/python.ts";

/** A command line, given the file for its JUnit report. */
type Check = (report: string) => string[];

/** Much of a test's time is Python's start, which uses one core. More would need more memory. */
const AT_ONCE = 2;
/** These take minutes, so they start first and the short ones fill in the end. */
const LONG_FOLDERS = ["launchers", "notebooks", "browser", "trainer", "cli", "toolformer"];

const deno = Deno.execPath();
const [ruff, mypy, pytest] = ["ruff", "mypy", "pytest"].map(environmentProgram);
const denoTest = (...args: string[]): Check => (report) => [
  deno,
  ...["test", "-A", "--no-check", `--junit-path=${report}`, ...args],
];
const isLong = (file: string) => Number(LONG_FOLDERS.includes(file.split("/")[1]));
const testFiles = globSync("tests/**/*_test.ts").sort().sort((a, b) => isLong(b) - isLong(a));

const everything: Check[] = [
  () => [deno, "fmt", "--check"],
  () => [deno, "lint"],
  () => [deno, "check", "--quiet", ...globSync(["lib/**/*.ts", "scripts/*.ts"])],
  // Apart, since the browser's globals would otherwise pass in the library too.
  () => [deno, "check", "--quiet", ...globSync(["lib/serve/page/*.js", "extension/*.js"])],
  () => [ruff, "format", "--check"],
  () => [ruff, "check"],
  ...testFiles.map((file) => denoTest(file)),
  () => [mypy],
  (report) => [pytest, "-q", `--junit-xml=${report}`],
];

const total = { passed: 0, failed: 0, skipped: 0 };

/** Beside another, a check keeps its output until it ends, and takes only its share of cores. */
async function run(check: Check, alone: boolean): Promise<void> {
  const report = await Deno.makeTempFile({ suffix: ".xml" });
  const [program, ...args] = check(report);
  const threads = Math.max(1, Math.floor(navigator.hardwareConcurrency / AT_ONCE));
  const options: Deno.CommandOptions = alone
    ? { stdout: "inherit", stderr: "inherit" }
    : { env: { OMP_NUM_THREADS: String(threads) } };
  const output = await new Deno.Command(program, { args, ...options }).output();
  if (!alone) console.log(await new Blob([output.stdout, output.stderr]).text());

  const xml = await Deno.readTextFile(report);
  await Deno.remove(report);
  const [cases, failed, skipped] = [/<testcase\b/g, /<(failure|error)\b/g, /<skipped\b/g]
    .map((element) => xml.match(element)?.length ?? 0);
  total.passed += cases - failed - skipped;
  total.failed += output.success ? failed : Math.max(1, failed); // a linter, or a crashed runner
  total.skipped += skipped;
}

await ensurePython("worker", "lab", "dev");
if (Deno.args.length) await run(denoTest(...Deno.args), true);
else {
  const queue = everything.values();
  await Promise.all(Array.from({ length: AT_ONCE }, async () => {
    for (const check of queue) await run(check, false);
  }));
}
const skipped = total.skipped ? `, ${total.skipped} skipped` : "";
console.log(`${total.passed} passed, ${total.failed} failed${skipped}`);
Deno.exitCode = total.failed ? 1 : 0;
