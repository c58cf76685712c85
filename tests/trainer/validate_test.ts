import assert from "node:assert/strict";
import { cpSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { program } from "../../lib/cli/program.ts";
import { openProject } from "../../lib/mod.ts";
import { callsOf } from "../../lib/traces/trace.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import {
  announced,
  calls,
  refusal,
  result,
  says,
  tempDir,
  tempFile,
  tinyModel,
  user,
  withEnv,
} from "../helpers.ts";

const base_model = await tinyModel({ vocabulary: 2048 });
const rows = (size, make) => Array.from({ length: size }, (_, at) => make(at));
const chats = (size, metadata) =>
  rows(size, (at) => ({ id: `c${at}`, messages: [user(`Greet ${at}.`), says("Hi.")], metadata }));
const searches = (size, found = () => "Long.", metadata) =>
  rows(size, (at) => ({
    id: `s${at}`,
    messages: [
      user(`Pier ${at}?`),
      calls("web_search", { query: `${at}` }),
      result(found(at)),
      says("So."),
    ],
    metadata,
  }));
const GOOD = [...chats(20), ...searches(20)];
const PAIRS = rows(
  4,
  (at) => ({ prompt: [user(`${at}?`)], chosen: [says("A")], rejected: [says("B")] }),
);
const SHEET = tempFile("Question,Answer\nCapital of Kenya?,Nairobi\n", "sheet.csv");
const LONG = "word ".repeat(400);

function configOf({ traces = GOOD, data, training, project, ...rest } = {}) {
  const root = tempDir();
  const settings = {
    project: { paths_from: "config", ...project },
    data: { traces: tempFile(traces), ...data },
    tool: { built_in: ["web_search"], corpus: tempFile("# Piers\n\nLong.", "piers.md") },
    training: { base_model, max_seq_length: 600, ...training },
    launcher: "manual",
    ...rest,
  };
  Deno.writeTextFileSync(join(root, "config.yaml"), stringify(settings));
  return join(root, "config.yaml");
}

async function tt(...args) {
  const [log, printed] = [console.log, []];
  console.log = (line) => printed.push(line);
  try {
    await announced(() => program().parseAsync(args, { from: "user" }));
  } finally {
    console.log = log;
  }
  return printed.join("\n");
}

async function prepared(settings) {
  let made;
  const project = await openProject({ config: configOf(settings) });
  await announced(async () => made = await prepare(project));
  return made;
}

Deno.test("validate refuses each project that train does, in the same words", async () => {
  const weightless = tempDir();
  cpSync(base_model, weightless, { recursive: true });
  rmSync(join(weightless, "model.safetensors"));
  const corrections = chats(10, { always_train: true });
  const cases = [
    [/sheet.csv holds questions.*tt generate/, {}, "--data", SHEET],
    [/sheet.csv holds questions/, { data: { traces: SHEET } }],
    [/holds questions/, { traces: [{ question: "Who?" }] }],
    [/holds questions.*--mode preference/, {}, "--method", "dpo", "--data", SHEET],
    [/sheet.csv/, { data: { more_traces: [SHEET] } }],
    [/--method dpo/, {}, "--data", tempFile(PAIRS)],
    [/holds no pairs/, { training: { method: "dpo" } }, "--data", tempFile(GOOD)],
    [/DPO trains on pairs, and there is no/, { training: { method: "dpo" } }],
    [/no file at .*gone.jsonl/, { data: { traces: "gone.jsonl" } }],
    [/rows.jsonl/, { traces: "" }],
    [/line 41/, { traces: [...GOOD, { messages: [user("Hm?")] }] }],
    [/both have a trace with the id/, { data: { more_traces: [tempFile(chats(1))] } }],
    [/No trace is left/, { training: { max_seq_length: 16 } }],
    [/that call web_search are over training.max_seq_length \(600\).*Raise it to \d+/, {
      traces: [...chats(20), ...searches(20, () => LONG)],
      training: { max_traces: 24 },
    }],
    [/max_traces \(10\) leaves no room for any of the \d+ traces that call web_search/, {
      traces: [...corrections, ...searches(20)],
      training: { max_traces: 10 },
    }],
    [/All 20 traces that call web_search are held out/, {
      traces: [...chats(20, { always_train: true }), ...searches(20, undefined, { topic: "a" })]
        .concat({ ...chats(21)[20], metadata: { topic: "b" } }),
    }],
    [/keep_best chooses by validation/, { training: { keep_best: true, validation_traces: 0 } }],
    [/no SFT job has finished/, {}, "--start-from", "tuned"],
    [/can't start from/, { training: { start_from: tempDir() } }],
    [/has no model.safetensors/, { training: { base_model: weightless } }],
    [/neither a folder nor a Hub name/, {}, "--base-model", "nowhere"],
    [/can't be written: .*sheet.csv is a file/, { project: { output_dir: SHEET } }],
    [/sheet.csv/, {}, "--output", SHEET],
  ];
  for (const [expected, settings, ...flags] of cases) {
    const config = configOf(settings);
    const said = await tt("validate", "--config", config, ...flags).catch((error) => error.message);
    assert.match(said, expected);
    assert.equal(await refusal(() => tt("train", "--config", config, ...flags)), said);
    assert.ok(!existsSync(join(config, "..", "outputs", "jobs")));
  }
});

Deno.test("so it does for a launcher that lacks its token or program", async () => {
  const cases = [
    ["hf", /needs HF_TOKEN/],
    ["colab", /uv tool install google-colab-cli/],
    ["kaggle", /uv tool install kaggle/],
    [{ type: "ssh", host: "127.0.0.1" }, /Install OpenSSH/],
  ];
  await withEnv({ PATH: tempDir(), HF_TOKEN: "not-a-token" }, async () => {
    for (const [launcher, expected] of cases) {
      const config = configOf({ launcher });
      for (const command of ["validate", "train"]) {
        assert.match(await refusal(() => tt(command, "--config", config)), expected);
      }
    }
  });
});

Deno.test("validate says which command a project is ready for", async () => {
  const validate = (settings, ...flags) => tt("validate", "--config", configOf(settings), ...flags);
  assert.match(await validate({ training: { max_traces: 9 } }), /takes 9 of 33 .*of `tt train`/s);
  assert.match(await validate({}, "--method", "dpo", "--data", tempFile(PAIRS)), /of `tt train`/);
  assert.match(await validate({}, "--questions", SHEET), /1 questions.*of `tt generate`/s);
});

Deno.test("a length limit may take some of a class, but not nearly all", async () => {
  const withShort = (short) => ({
    traces: [...chats(4), ...searches(20, (at) => at < short ? "Long." : LONG)],
    data: { test_share: 0, validation_share: 0 },
  });
  assert.match(await refusal(() => prepared(withShort(3))), /17 of this job's 20 traces that call/);
  const { traces, warnings } = await prepared(withShort(8));
  assert.equal(traces.length, 12);
  assert.match(warnings[0], /12 traces are over/);
});

Deno.test("a sample keeps a rare tool, whatever the seed", async () => {
  const traces = [...chats(600), ...searches(2)];
  for (const seed of [1, 2, 3]) {
    const data = { test_share: 0, validation_share: 0 };
    const job = await prepared({ traces, data, training: { max_traces: 10, seed } });
    assert.equal(job.traces.length, 10);
    assert.ok(job.traces.some(({ messages }) => callsOf(messages[1]).length));
  }
});
