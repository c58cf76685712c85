import assert from "node:assert/strict";
import { appendFileSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../lib/base/digest.ts";
import { writeText } from "../../lib/base/files.ts";
import { program } from "../../lib/cli/program.ts";
import { pierTeacher } from "../generate/services.ts";
import { announced, refusal, withEnv } from "../helpers.ts";
import { serveOpenAI } from "../models/stand_ins/openai.ts";
import { releasedProject } from "../released/project.ts";

const QUESTIONS = "--input data/questions.jsonl";

/**
 * For each command: its arguments, the file to look at in an output that is a folder, and the
 * arguments with which it reads FILE or its folder OUT. `jobs pack` reads only the project.
 */
const COMMANDS = {
  "convert": { args: "data/traces.jsonl --to openai", reading: "FILE --to openai" },
  "filter": { args: "data/traces.jsonl", reading: "FILE" },
  "questions": { args: "--count 4", reading: "--count 4 --held-out FILE" },
  "generate": { args: QUESTIONS, reading: "--input FILE" },
  "replay": { args: QUESTIONS, reading: `${QUESTIONS} --held-out FILE` },
  "train": { args: "", file: /^adapter_config/, reading: "--start-from OUT" },
  "jobs pack": { args: "--config longer.yaml", file: /\.ipynb$/ },
  "eval": {
    args: "--model tuned --limit 2",
    file: /^failures/,
    reading: "--model tuned --benchmark local:FILE",
  },
  "export": {
    args: "--format vllm --rows 1",
    file: /^config\.json/,
    reading: "--format vllm --data FILE",
  },
};

function teacherOrWriter(body) {
  if (!body.messages.at(-1).content.includes("web_search")) return pierTeacher(body);
  return JSON.stringify({ questions: [`Who keeps the light at ${sha256(JSON.stringify(body))}?`] });
}

const commandsIn = (parent, path = []) =>
  parent.commands.flatMap((command) => [
    ...command.options.some(({ long }) => long === "--output") ? [[...path, command.name()]] : [],
    ...commandsIn(command, [...path, command.name()]),
  ]);

/** The digest of every file in the project that has content. A -shm file is only an index. */
const everyByte = () =>
  Object.fromEntries(
    readdirSync(".", { recursive: true })
      .filter((name) => statSync(name).isFile() && statSync(name).size && !name.endsWith("-shm"))
      .map((name) => [name, sha256(readFileSync(name))]),
  );

/** In this process, since starting `tt` forty times would take a minute. */
async function tt(line) {
  const log = console.log;
  console.log = () => {};
  try {
    return await announced(() => program().parseAsync(line.split(/ +/), { from: "user" }));
  } finally {
    console.log = log;
  }
}

/** `work` runs in a copy of the project that the released version stored. */
async function inProject(work) {
  await using copy = releasedProject();
  const teacher = serveOpenAI(teacherOrWriter, { key: "sk-secret" });
  const cwd = Deno.cwd();
  Deno.chdir(copy.root);
  try {
    const config = readFileSync("config.yaml", "utf8");
    await writeText("longer.yaml", config.replace("epochs: 25", "epochs: 26"));
    const refused = async (line, cause) => {
      const before = [everyByte(), teacher.requests.length];
      const message = await refusal(() => tt(line));
      assert.match(message, cause);
      assert.deepEqual([everyByte(), teacher.requests.length], before);
      return message;
    };
    await withEnv({ ...copy.env, ...teacher.env }, () => work(refused));
  } finally {
    Deno.chdir(cwd);
    await teacher.close();
  }
}

Deno.test("no command loses a byte of a user's file, an edited output or its input", async (t) => {
  const all = commandsIn(program()).map((words) => words.join(" "));
  assert.deepEqual([...Object.keys(COMMANDS), "validate"].sort(), all.sort());
  await inProject(async (refused) => {
    for (const [command, { args, file, reading }] of Object.entries(COMMANDS)) {
      await t.step(command, async () => {
        const out = `out-${command.replace(" ", "-")}${file ? "" : ".jsonl"}`;
        const line = (words, output = out) => `${command} ${words} --output ${output}`;
        await tt(line(args));
        assert.doesNotMatch(await tt(line(args)), /kept as/);
        const name = file ? readdirSync(out).find((name) => file.test(name)) : "";
        const written = join(out, name);

        if (reading) {
          const words = reading.replace("FILE", written).replace("OUT", out);
          await refused(line(words), /is read by this step/);
        }
        appendFileSync(written, "\n");
        assert.ok((await refused(line(args), /was edited/)).includes(written));
        const mine = join(`my-${out}`, name);
        await writeText(mine, readFileSync("data/traces.jsonl", "utf8"));
        assert.ok((await refused(line(args, `my-${out}`), /not an earlier output/)).includes(mine));
      });
    }

    await t.step("validate, which writes nothing, refuses what train would", async () => {
      await refused("validate --output out-train", /was edited/);
      await refused("validate --output my-out-train", /not an earlier output/);
    });

    await t.step("one command onto another's output, or onto the project", async () => {
      await tt(`generate ${QUESTIONS} --output paid.jsonl`);
      await refused("convert data/traces.jsonl --to openai --output paid.jsonl", /not an earlier/);
      await refused(
        "generate --input paid.jsonl.run/rejected.jsonl --output paid.jsonl",
        /is read/,
      );
      await refused(`generate ${QUESTIONS} --output config.yaml --dry-run`, /not an earlier/);
      await refused(`generate ${QUESTIONS} --output config.yaml --resume`, /config\.yaml/);
      await refused("export --format vllm --output .", /is read/);
      await refused("export --format vllm --output data", /not an earlier/);
      await refused("train --output outputs/merged", /not an earlier/);
    });
  });
});

Deno.test("outputs that were stored with no checksums are replaced, and copies kept", async () => {
  await inProject(async (refused) => {
    appendFileSync("outputs/eval/report.md", "My notes.\n");
    await writeText("outputs/merged/notes.txt", "My other notes.\n");
    appendFileSync("outputs/generated/search.jsonl", '{"id": "mine"}\n');
    const before = everyByte();
    await tt("eval --model tuned --limit 2");
    await tt(`generate ${QUESTIONS} --output outputs/generated/search.jsonl`);
    await writeText("half.yaml", `${readFileSync("config.yaml")}merge:\n  dtype: bfloat16\n`);
    await tt("merge --config half.yaml");
    const now = new Set(Object.values(everyByte()));
    const lost = Object.keys(before).filter((name) => !now.has(before[name]));
    assert.deepEqual(lost.filter((name) => !/\.sqlite|\.run\//.test(name)), []);

    // From here on they have checksums, which a new threshold keeps up to date.
    rmSync("outputs/merged.bak", { recursive: true });
    await tt("threshold --budget 0.9 --config half.yaml");
    assert.doesNotMatch(await tt("merge"), /kept as/);
    await writeText("outputs/merged/notes.txt", "My other notes.\n");
    await refused("merge --config half.yaml", /notes\.txt is not.*Move it, then merge again/);
  });
});

Deno.test("generating again with other questions keeps each earlier file", async () => {
  await inProject(async () => {
    for (const guest of ["Ada", "Bo", "Cy"]) {
      await writeText("guest.txt", `Greet ${guest}.\n`);
      await tt("generate --input guest.txt --output mine.jsonl");
    }
    const guestIn = (name) => readFileSync(name, "utf8").match(/Greet (\w+)/)[1];
    const files = [
      "mine.jsonl.run/previous.jsonl",
      "mine.jsonl.run/previous-2.jsonl",
      "mine.jsonl",
    ];
    assert.deepEqual(files.map(guestIn), ["Ada", "Bo", "Cy"]);
  });
});
