/** Decoding, evaluation, chat and training's warnings, in each model's own call format. */
import assert from "node:assert/strict";
import { join } from "node:path";
import process from "node:process";
import { Chat } from "../../lib/agents/chat.ts";
import { sayInTerminal } from "../../lib/cli/chat.ts";
import { outcomeOf } from "../../lib/eval/decision.ts";
import { storedRepliesEngine } from "../../lib/models/local/stored_replies.ts";
import { decode } from "../../lib/models/local/decode.ts";
import { LocalModel } from "../../lib/models/local/local.ts";
import { examplesOf, replyOf } from "../../lib/tokenize/examples.ts";
import { saveTokenizer } from "../../lib/tokenize/files.ts";
import { calculator } from "../../lib/tools/calculator.ts";
import { toolboxOf } from "../../lib/tools/toolbox.ts";
import { ANSWER } from "../../lib/traces/trace.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import { call, calling, stockTokenizers } from "./stock.ts";
import * as h from "../helpers.ts";

const NAMES = ["qwen25", "qwen35", "llama", "mistral"];
const tools = [calculator.spec];
// Only the schema says that this argument is text.
const CALL = call("calculator", { expression: "42" });

const idsOf = (tokenizer, turn) =>
  replyOf(examplesOf(tokenizer, { id: "a", messages: [h.user("U"), turn], tools })[0]);

/** Decodes as a model would whose greedy reply is `script`. */
const following = (tokenizer, script, request, options) =>
  decode((ids) => [[script[ids.length - request.prompt.length], 0]], tokenizer, request, options);

h.testWithSharedData("carried replies are scored in the format, in full or early", async () => {
  for (const name of NAMES) {
    const tokenizer = (await stockTokenizers())[name];
    const [opened, barred] = [calling([CALL]), h.says("Paris, France.")]
      .map((turn) => idsOf(tokenizer, turn));
    const asked = [[0.9, opened], [0.3, opened], [0.6, barred], [0.1, barred]];
    const rows = asked.map((_, id) => ({ id, context: [h.user(`Q${id}`)], tools }));
    const replies = asked.map(([p, free], at) => (
      {
        prompt: tokenizer.prompt(rows[at].context, tools),
        opener_score: Math.log(p),
        free,
        opened,
        barred,
      }
    ));
    const engine = storedRepliesEngine(replies, tokenizer.endToken.id);
    const model = new LocalModel("base", tokenizer, undefined, engine, { tokens: Infinity });
    const { format } = tokenizer;
    for (const decisionsOnly of [false, true]) {
      const stopWhen = (text) =>
        decisionsOnly && Boolean(format.nameOfOpenCall(text) ?? format.proseSoFar(text));
      const outcome = async (row, threshold) =>
        outcomeOf(await model.chat(row.context, { tools, threshold, stopWhen }), row, { format });
      const results = await Promise.all(
        rows.map(async (row) => ({ ...await outcome(row, 0.5), greedy: await outcome(row) })),
      );
      const called = (outcomes) => outcomes.map(({ decision }) => decision);
      assert.deepEqual(called(results), ["calculator", ANSWER, "calculator", ANSWER], name);
      assert.deepEqual(
        called(results.map((row) => row.greedy)),
        ["calculator", "calculator", ANSWER, ANSWER],
      );
      const finished = [results[0].reply.includes("42"), results[3].reply.includes("France")];
      assert.deepEqual(finished, [!decisionsOnly, !decisionsOnly], name);
    }
  }
});

h.testWithSharedData("the terminal streams the answer, and no raw call", async () => {
  for (const name of NAMES) {
    const tokenizer = (await stockTokenizers())[name];
    const scripts = [calling([CALL]), h.says("It is [42] <")].map((turn) => idsOf(tokenizer, turn));
    const prompts = [];
    const chat = (messages, options) => {
      const opening = prompts.push(tokenizer.prompt(messages, tools)) === 1 ? "call" : "answer";
      const request = { prompt: prompts.at(-1), opening, tools };
      return following(tokenizer, scripts.shift(), request, options);
    };
    const settings = { toolbox: toolboxOf([calculator]), maxRounds: 2, maxNewTokens: 99 };
    const { write } = process.stdout;
    let shown = "";
    process.stdout.write = (text) => shown += text;
    const turn = await sayInTerminal(new Chat({ tokenizer, chat }, settings), "U")
      .finally(() => process.stdout.write = write);
    assert.deepEqual(turn.messages[0].tool_calls[0].function, CALL.function, name);
    assert.ok(shown.endsWith("assistant It is [42] <\n"), shown);
    assert.ok(!shown.includes(tokenizer.format.opener), shown);
    const messages = [h.user("U"), calling([CALL]), ...turn.messages.slice(1)];
    const { ids } = examplesOf(tokenizer, { id: "a", messages, tools })[1];
    assert.deepEqual(prompts[1], ids.slice(0, prompts[1].length), name);
  }
});

h.testWithSharedData("Llama's other way to open and end a call is read", async () => {
  const { llama } = await stockTokenizers();
  const text = '<|python_tag|>{"name": "calculator", "parameters": {"expression": "42"}}<|eom_id|>';
  const request = { prompt: [1], tools };
  const { calls, finish } = await following(llama, llama.encode(text), request, {
    maxNewTokens: 99,
  });
  assert.deepEqual([calls, finish], [[CALL], "end"]);
});

h.testWithSharedData("training warns of flagged traces by id", async () => {
  const base_model = h.tempDir();
  await saveTokenizer((await stockTokenizers()).llama, base_model);
  Deno.writeTextFileSync(join(base_model, "config.json"), "{}");
  Deno.writeTextFileSync(join(base_model, "model.safetensors"), "");
  const turns = [calling([call("calendar", { add_days: 1, n: 1e16 })], "Wait."), h.result("1")];
  const offered = [{ function: { name: "calendar" } }];
  const traces = h.tempFile([..."abcdefghijklmnopqrst"].map((id) => (
    { id: `row-${id}`, messages: [h.user(id), ...turns, h.says("A")], tools: offered }
  )));
  const { project } = await h.newProject({ data: { traces }, training: { base_model } });
  const { warnings, traces: learned } = await prepare(project);
  assert.match(
    warnings.join("\n"),
    new RegExp(`2\\^53.*${learned[0].id}.*\n.*beside a call.*row-`),
  );
  assert.equal(learned[0].messages[1].content, "");
});
