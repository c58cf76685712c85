/** A local model's rows, with its tokens read from a script. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Journal } from "../../lib/eval/journal.ts";
import { runRows } from "../../lib/eval/run_rows.ts";
import { TaskTools } from "../../lib/eval/task_tools.ts";
import { openTokenizer } from "../../lib/mod.ts";
import { CachedModel } from "../../lib/models/cached.ts";
import { storedRepliesEngine } from "../../lib/models/local/stored_replies.ts";
import { LocalModel } from "../../lib/models/local/local.ts";
import { RequestClient } from "../../lib/requests/client.ts";
import { OutOfMemory } from "../../lib/runtime/worker.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { ANSWER } from "../../lib/traces/trace.ts";
import { newProject, tempDir, user } from "../helpers.ts";
import { wanting } from "../models/wanting.ts";

const { project } = await newProject({ evaluation: { batch_size: 2 } });
const [tokenizer, tools] = [await openTokenizer(project), builtInSpecs()];
const SEARCH = '<tool_call>\n{"name": "web_search", "arguments": {"query": "q"}}\n</tool_call>';

/** Each script is a chance of a call and the greedy reply. Barred from a call, it says "Paris, France." */
async function scored(scripts, { decisionsOnly, constrain, writer }) {
  const idsOf = (text) => [...tokenizer.encode(text), tokenizer.endToken.id];
  const rows = scripts.map((_, at) => (
    { id: `${at}`, context: [user(`Q${at}`)], tools, expected: ANSWER, gold: "France" }
  ));
  const replies = scripts.map(([chance, text], at) => ({
    prompt: tokenizer.prompt(rows[at].context, tools),
    opener_score: Math.log(chance),
    free: idsOf(text),
    opened: idsOf(SEARCH),
    barred: idsOf(text === SEARCH ? "Paris, France." : text),
  }));
  const engine = storedRepliesEngine(replies, tokenizer.endToken.id);
  const local = writer ??
    new LocalModel("base", tokenizer, undefined, engine, { tokens: Infinity });
  using journal = await Journal.open(tempDir(), false);
  const { config } = project;
  const client = new RequestClient(
    journal.recording,
    config.generation,
    new AbortController().signal,
  );
  const model = new CachedModel({ maxNewTokens: 64, open: () => Promise.resolve(local) }, client);
  const benchmark = { kind: "answers", rows };
  // With no tool to run, an episode ends at its call.
  const settings = {
    config,
    benchmark,
    examples: [],
    tools: decisionsOnly
      ? undefined
      : await TaskTools.open(project, client, { kind: "calls", rows }, false),
  };
  return await runRows(
    { name: "base", local, model, loop: "native", threshold: 0.5, constrain },
    settings,
    journal,
  );
}

const BOTH_WAYS = [[0.9, SEARCH], [0.3, SEARCH], [0.6, "Lyon, I think."], [0.1, "Paris, France."]];

Deno.test("the threshold overrules greedy decoding both ways, in full or stopped early", async () => {
  for (const decisionsOnly of [false, true]) {
    const rows = await scored(BOTH_WAYS, { decisionsOnly });
    assert.deepEqual(rows.map((row) => row.decision), ["web_search", ANSWER, "web_search", ANSWER]);
    assert.deepEqual(rows.map((row) => row.greedy.decision), [
      "web_search",
      "web_search",
      ANSWER,
      ANSWER,
    ]);
    assert.equal(rows[3].reply, decisionsOnly ? "Paris" : "Paris, France.");
    for (const { branches } of rows) {
      assert.deepEqual([branches.call.right, branches.answer.right], [false, true]);
    }
  }
});

Deno.test("what a model knows is graded even where it chose to search", async () => {
  const rows = await scored(BOTH_WAYS, { decisionsOnly: false });
  assert.deepEqual(rows.map((row) => row.verdict), [
    "wrong_decision",
    "done",
    "wrong_decision",
    "done",
  ]);
  assert.deepEqual(rows.map((row) => row.from_memory.right), [true, true, false, true]);
});

Deno.test("a model that writes prose before its calls is not stopped at its first word", async () => {
  const rows = await scored(Array(3).fill([0.01, `I'll look. ${SEARCH}`]), { decisionsOnly: true });
  assert.deepEqual(rows.map((row) => row.decision), Array(3).fill("web_search"));
});

Deno.test("a constraint mends the scored call, and not the greedy one beside it", async () => {
  const writer = wanting(tokenizer, { [SEARCH.replace("web_search", "google")]: 9, [SEARCH]: 1 });
  for (const decisionsOnly of [false, true]) {
    const [row] = await scored([[1, SEARCH]], { decisionsOnly, constrain: "schema", writer });
    assert.deepEqual([row.decision, row.greedy.decision], ["web_search", "malformed call"]);
  }
});

Deno.test("rows that run out of memory are run again in smaller batches, down to one", async () => {
  const cramped = (most) => {
    const writer = wanting(tokenizer, { "Paris, France.": 1 });
    const chat = writer.chat.bind(writer);
    let running = 0;
    writer.chat = async (...asked) => {
      running++;
      try {
        await sleep(20);
        if (running > most) throw new OutOfMemory("Out of memory.");
        return await chat(...asked);
      } finally {
        running--;
      }
    };
    return scored(BOTH_WAYS, { writer });
  };
  assert.deepEqual((await cramped(1)).map((row) => row.verdict), Array(4).fill("done"));
  await assert.rejects(cramped(0), /Out of memory/);
});
