/** Formatters, linters, type checkers and tests, with one closing count: `deno task test`. */
import { globSync } from "node:fs";
import { basename } from "node:path";
import { ensurePython, environmentProgram } from "../lib/runtime/python.ts";
import { startForkServer } from "./fork_server/start.ts";

/** A command line, given the file for its JUnit report. */
type Check = (report: string) => string[];

/** On 2 cores, a third check fills the time that another spends waiting. More need more memory. */
const AT_ONCE = 3;
/** Checks whose command has these words start in this order, and the short ones fill in the end. */
const LONGEST_FIRST = [
  "real_flow_test",
  "prompting_test",
  "contract_test",
  "pytest",
  "tests/export",
  "tests/launchers",
  "tests/cli",
  "tests/browser",
  "tests/trainer",
  "tests/package",
  "tests/site",
  "tests/notebooks",
  "tests/toolformer",
  "mypy",
];

const IN_A_BROWSER = ["lib/serve/page/*.js", "extension/*.js", "site/model/*.ts"];

const deno = Deno.execPath();
const [ruff, mypy, pytest] = ["ruff", "mypy", "pytest"].map(environmentProgram);
const denoTest = (...args: string[]): Check => (report) => [
  deno,
  ...["test", "-A", "--no-check", `--junit-path=${report}`, ...args],
];

const everything: Check[] = [
  () => [deno, "fmt", "--check"],
  () => [deno, "lint"],
  () => [deno, "check", "--quiet", ...globSync(["lib/**/*.ts", "scripts/**/*.ts"])],
  // Apart, since the browser's globals would otherwise pass in the library too.
  () => [deno, "check", "--quiet", ...globSync(IN_A_BROWSER)],
  () => [deno, "check", "--quiet", "--config=site/deno.json", "site/build.ts"],
  () => [ruff, "format", "--check"],
  () => [ruff, "check"],
  ...globSync("tests/**/*_test.ts").sort().map((file) => denoTest(file)),
  () => [mypy],
  (report) => [pytest, "-q", `--junit-xml=${report}`],
];

const nameOf = (check: Check) =>
  check("").map((word, at) => at ? word : basename(word)).filter((word) => word[0] !== "-")
    .slice(0, 3).join(" ");

function placeOf(check: Check): number {
  const place = LONGEST_FIRST.findIndex((words) => nameOf(check).includes(words));
  return place < 0 ? LONGEST_FIRST.length : place;
}

const total = { passed: 0, failed: 0, skipped: 0 };

/** Beside another, a check keeps its output until it ends, and takes only its share of cores. */
async function run(check: Check, alone: boolean): Promise<void> {
  const report = await Deno.makeTempFile({ suffix: ".xml" });
  const [program, ...args] = check(report);
  const threads = Math.max(1, Math.floor(navigator.hardwareConcurrency / AT_ONCE));
  const options: Deno.CommandOptions = alone
    ? { stdout: "inherit", stderr: "inherit" }
    : { env: { OMP_NUM_THREADS: String(threads) } };
  const began = Date.now();
  const output = await new Deno.Command(program, { args, ...options }).output();
  if (!alone) {
    const heading = `== ${nameOf(check)}: ${Math.round((Date.now() - began) / 1000)} s\n`;
    console.log(await new Blob([heading, output.stdout, output.stderr]).text());
  }

  const xml = await Deno.readTextFile(report);
  await Deno.remove(report);
  const [cases, failed, skipped] = [/<testcase\b/g, /<(failure|error)\b/g, /<skipped\b/g]
    .map((element) => xml.match(element)?.length ?? 0);
  total.passed += cases - failed - skipped;
  total.failed += output.success ? failed : Math.max(1, failed); // a linter, or a crashed runner
  total.skipped += skipped;
}

// Else each start of Jupyter, pytest or a service's own command would compile it again.
Deno.env.delete("PYTHONDONTWRITEBYTECODE");
await ensurePython("worker", "lab", "dev");
await using _forks = await startForkServer();
if (Deno.args.length) await run(denoTest(...Deno.args), true);
else {
  const queue = everything.toSorted((a, b) => placeOf(a) - placeOf(b)).values();
  await Promise.all(Array.from({ length: AT_ONCE }, async () => {
    for (const check of queue) await run(check, false);
  }));
}
const skipped = total.skipped ? `, ${total.skipped} skipped` : "";
console.log(`${total.passed} passed, ${total.failed} failed${skipped}`);
Deno.exitCode = total.failed ? 1 : 0;
