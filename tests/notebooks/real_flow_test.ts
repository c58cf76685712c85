import assert from "node:assert/strict";
import { existsSync, globSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { packagePath } from "../../lib/base/files.ts";
import { notebookNames, prepareCourse } from "../../lib/cli/course.ts";
import { workerPid } from "../../lib/jobs/folder.ts";
import { writeEdition } from "../../scripts/colab/edition.ts";
import { editionName, FLOW } from "../../scripts/colab/links.ts";
import { TRAIN_IF_NEEDED } from "../../scripts/colab/prose.ts";
import { repository, tempDir, until } from "../helpers.ts";
import { COLAB_PACKAGES, colabAccount } from "./colab_machine.ts";
import { assertOutputs, cellsOf, hasTag, runLessons, solutionsOf, textOf } from "./lessons.ts";
import { smallSettings } from "./small_course.ts";

const STOPPED = ["Stopped. To go on, run this cell again."];
const errorOf = ({ outputs }) => outputs.find((output) => output.traceback)?.traceback;

/** The flow notebook's set-up cell, its lessons' cells by lesson, and its last cell. */
async function flowNotebook() {
  const folder = tempDir();
  await writeEdition(folder, (await repository()).url);
  const [, setUp, ...cells] = cellsOf(join(folder, FLOW));
  const talk = cells.pop();
  const names = (await notebookNames()).filter((name) => editionName(name) === FLOW);
  let at = -1;
  const lessons = Map.groupBy(cells, ({ source }) => names[at += /^# 1\d · /.test(source)]);
  const codeWith = (words) =>
    cells.find((cell) => cell.cell_type === "code" && cell.source.includes(words)).source;
  return { setUp: setUp.source, lessons, talk: talk.source, codeWith };
}

async function succeed(machine, code, options) {
  const ran = await machine.run(code, options);
  assert.equal(ran.status, "ok", `${code}\n${textOf(ran)}\n${errorOf(ran)}`);
  return ran;
}

/** A student's first machine has a T4, and is lost soon after training has begun. */
async function firstMachine(t, account, { setUp, codeWith }) {
  await using machine = await account.newMachine("Tesla T4");
  const [opening, training] = [codeWith("await showLora("), codeWith("const job = await train(")];
  const config = join(machine.project, "config.yaml");

  await t.step("a set-up that is missed or fails says what to do", async () => {
    const wrong = setUp.replace(/(?<=REPOSITORY = ").*?"/, `file://${tempDir()}"`);
    assert.match(textOf(await machine.run(wrong)), /Set REPOSITORY to the course's public git URL/);
    const early = await machine.run(opening);
    assert.match(`${early.status} ${textOf(early)}`, /^error .*Cell magic `%%ts` not found/);
  });

  await t.step("the set-up keeps Colab's packages, and picks t4 on a GPU", async () => {
    assert.match(textOf(await succeed(machine, setUp)), /Tesla T4, and the preset is t4.*Ready/s);
    const versions = "import ipykernel as a, IPython as b, jupyter_client as c\n" +
      "print(a.__version__, b.__version__, c.__version__)";
    const listed = COLAB_PACKAGES.slice(0, 3).map((pin) => pin.split("==")[1]).join(" ");
    assert.equal(textOf(await succeed(machine, versions)), listed);
    const packages = globSync("python/lib/*/site-packages/*-info", { cwd: account.home });
    assert.match(packages.sort().join(" "), /^\S+\/deno-\S+ \S+\/uv-\S+$/);
    assert.match(errorOf(await machine.run(training)).join(), /^train is not defined\. Run the/);
    await succeed(machine, codeWith("const data = await loadData(project);\ndata;"));
    assert.match(textOf(await succeed(machine, codeWith("training.mix"))), /sums .*│ all /);
  });

  await t.step("pitfall 25: Stop spares the kernel, and the job outlives its death", async () => {
    Deno.writeTextFileSync(config, stringify({ version: 1, ...smallSettings() }));
    Deno.writeTextFileSync(join(machine.project, ".env"), "MY_KEY=secret\n");
    Deno.writeTextFileSync(join(machine.project, "data/corpus/notes.md"), "# Notes\n");
    await succeed(machine, opening);
    const stopped = await machine.run(training.replace("40_000", "600_000"), {
      stop_at: "Training [1-9]",
    });
    const [, id] = textOf(stopped).match(/Started job (\w+).*Stopped watching.*still running/s);
    assert.deepEqual(errorOf(stopped), STOPPED);
    // Paused, so that on a fast machine it can't finish meanwhile.
    const worker = await workerPid(join(machine.project, "outputs/jobs", id));
    Deno.kill(worker, "SIGSTOP");
    try {
      await succeed(machine, "%%ts\njob.id");
      const died = await machine.run('%%ts\nDeno.kill(Deno.pid, "SIGKILL");');
      assert.match(errorOf(died).join(), /^The TypeScript kernel ended.*again from its first\.$/);
      await succeed(machine, opening);
      const attached = await succeed(machine, training.replace("40_000", "1"));
      assert.match(textOf(attached), new RegExp(`Attached to job ${id}`));
    } finally {
      Deno.kill(worker, "SIGCONT");
    }
    assert.match(textOf(await succeed(machine, codeWith("job.cancel()"))), /cancelled at step/);
    const kept = join(account.drive, "MyDrive/tooltutor/10_flow");
    const [first, second] = [..."ab"].map((n) => `outputs/jobs/tooltutor-${id}-backup-${n}.zip`);
    const untilWhole = (name) => {
      const isWhole = `import zipfile\nzipfile.is_zipfile("${kept}/${name}")`;
      return until(async () => textOf(await machine.run(isWhole)) === "True");
    };
    await untilWhole(first);
    await until(() => existsSync(join(kept, "data/corpus/notes.md")));
    const files = globSync(["**/*.*", "**/.*"], { cwd: kept }).sort();
    // A job also saves before each validation, so there may have been time for a second copy.
    const backups = files.includes(second) ? [first, second] : [first];
    assert.deepEqual(files, ["config.yaml", "data/corpus/notes.md", ...backups]);
    for (const name of backups) await untilWhole(name);
  });
}

Deno.test("the Colab edition's flow runs on real weights, with its solutions", async (t) => {
  const [account, flow] = [colabAccount(), await flowNotebook()];
  await firstMachine(t, account, flow);

  await using machine = await account.newMachine();
  await t.step("a new machine with no GPU says so, and gets the project from Drive", async () => {
    const said = textOf(await succeed(machine, flow.setUp));
    assert.match(said, /Going on from .*No GPU was granted, so the quick preset.*Ready/s);
    const pages = (root) => globSync("data/corpus/**/*.md", { cwd: root }).length;
    assert.equal(pages(machine.project), pages(packagePath("")) + 1);
    Deno.removeSync(join(machine.project, "data/corpus/notes.md"));
  });

  const ran = new Map();
  for (const [name, cells] of flow.lessons) {
    await t.step(name, async () => {
      const solutions = solutionsOf(packagePath("notebooks"), name);
      for (const cell of cells.filter((cell) => cell.cell_type === "code")) {
        const code = hasTag(cell, "exercise") ? `%%ts\n${solutions.shift()}` : cell.source;
        // The first machine has already cancelled the job, so here one watch sees it to its end.
        const result = await succeed(machine, code.replace("40_000", "600_000"));
        ran.set(cell.source, Object.assign(cell, result));
      }
      assertOutputs(name, cells, /^Solved/, { withoutLive: true });
    });
  }

  await t.step("training went on from its checkpoint, under a curve redrawn as SVG", () => {
    const watches = ["const job = await train(", "const resumed = "].map((words) =>
      ran.get(flow.codeWith(words))
    );
    assert.match(textOf(watches[0]), /^Resumed job/);
    const frames = watches.flatMap(({ updates }) => updates.map((data) => data["image/svg+xml"]));
    assert.ok(new Set(frames.filter(Boolean)).size >= 2);
    assert.doesNotMatch(JSON.stringify([...ran.values()]), /application\/vnd\.vega/);
  });

  await t.step("both matrices are tables", () => {
    const [{ data }] = ran.get(flow.codeWith("report.confusion()")).outputs;
    assert.match(data["text/html"], /untuned.*<table.*tuned.*<table/s);
  });

  await t.step("the last cell takes typed messages, and Stop", async () => {
    const chatted = await succeed(machine, flow.talk, { typed: ["what is 6 times 7", ""] });
    assert.match(textOf(chatted), /what is 6 times 7.*\nassistant \S/s);
    assert.deepEqual(errorOf(await machine.run(flow.talk, { typed: [null] })), STOPPED);
    await succeed(machine, "%%ts\nawait chat.close();");
  });

  await t.step("a later lesson finds the flow's model", async () => {
    assert.match(textOf(await succeed(machine, `%%ts\n${TRAIN_IF_NEEDED}`)), /is already done/);
  });

  // Shipping runs on JupyterLab's own kernel, in the same project.
  await prepareCourse(machine.project);
  await runLessons(t, machine.project, "real_flow", [["rows = 60", "rows = 4"]]);
});
