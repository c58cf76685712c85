import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { maskNames } from "../../lib/data/mask.ts";
import { withholdTools } from "../../lib/data/withhold.ts";
import { convertTraces, importTraces, showTrace } from "../../lib/mod.ts";
import { examplesOf, promptOf, replyOf } from "../../lib/tokenize/examples.ts";
import { readTokenizer } from "../../lib/tokenize/files.ts";
import { tokenizePairs } from "../../lib/tokenize/pairs.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";
import { importPairs } from "../../lib/traces/import.ts";
import { isUnlearned, scorablePart } from "../../lib/traces/trace.ts";
import { calls, result, says, tempDir, tempFile, user } from "../helpers.ts";

const tools = builtInSpecs();
const tokenizer = await readTokenizer(packagePath("tests/released/format-1/base"));
const wrong = (turn) => ({ ...turn, weight: 0 });
const sum = calls("calculator", { expression: "2 + 2" });
const read = (rows) => importTraces(tempFile(rows), { tools });
const learned = (trace) =>
  examplesOf(tokenizer, trace).map((example) => tokenizer.decode(replyOf(example).slice(0, -1)));
const marked = (
  mark,
) => [user("2 + 2?"), { ...says("Five."), ...mark }, user("No."), says("Four.")];

Deno.test("a reply that any trainer marks as not to be learned is only read", async () => {
  const marks = [{ weight: 0 }, { loss: false }, { loss_scale: 0 }, { train: "False" }];
  const parts = ({ content, ...turn }) => ({
    ...turn,
    content: [{ type: "text", value: content }],
  });
  const spoken = ({ role, content, ...mark }) => ({ from: role, value: content, ...mark });
  const rows = [
    ...marks.map((mark) => ({ messages: marked(mark) })),
    { id: "ours", messages: marked({ weight: 0 }) },
    { messages: marked({ loss_weight: 0 }).map(parts) },
    { conversations: marked({ training: false }).map(spoken) },
  ];
  for (const row of rows) {
    const { traces: [trace] } = await read([row]);
    assert.deepEqual(learned(trace), ["Four."]);
    assert.match(tokenizer.decode(promptOf(examplesOf(tokenizer, trace)[0])), /Five\./);
    assert.match(showTrace(trace).text, /\(not learned\) Five\.\n.*\nassistant Four\./);
  }
});

Deno.test("a weight that can't be kept is named", async () => {
  const { traces, rejected, notes } = await read([
    { messages: marked({ loss_scale: 2 }) },
    { messages: marked({ weight: -1 }) },
    { messages: [user("Q"), wrong(says("A"))] },
    { messages: [user("Q"), wrong(says("A")), says("B")] },
  ]);
  assert.deepEqual(traces.map(learned), [["Five.", "Four."]]);
  assert.deepEqual(notes[0].places, ["line 1 (2)"]);
  assert.match(JSON.stringify(rejected), /weight .."?-1.*every reply has.*differ in weight/);
});

Deno.test("a call of weight 0 may be invalid, and no refusal is made of it", async () => {
  const retry = (first) => ({ messages: [user("Q"), wrong(first), result("Error"), sum] });
  const { traces } = await read([retry(calls("abacus", {})), retry(calls("calendar", {}))]);
  assert.deepEqual(maskNames(traces, 1, 0).map((trace) => learned(trace).length), [1, 1]);
  assert.deepEqual(withholdTools(traces, 1, 0), traces);
});

Deno.test("only learned replies are scored", () => {
  const scored = (...messages) => scorablePart({ messages })?.messages;
  const right = [user("Q"), sum, result("4"), says("Four.")];
  assert.deepEqual(scored(...marked({ weight: 0 })), marked({ weight: 0 }));
  assert.deepEqual(scored(...right, user("R"), wrong(says("A"))), right);
  assert.deepEqual(scored(...right.with(3, wrong(says("Five.")))), right.slice(0, 2));
  assert.equal(scored(...right.with(1, wrong(sum))), undefined);
});

Deno.test("a conversion keeps a weight, or leaves the row out", async () => {
  const searched = [wrong(calls("web_search", { query: "q" })), result('{"results": []}')];
  const source = tempFile([
    { messages: [user("Q"), ...searched, says("A")] },
    { messages: [user("R"), says("B")] },
  ]);
  for (const forApi of [false, true]) {
    const output = `${tempDir()}/out.jsonl`;
    await convertTraces(source, { output, to: "openai", forApi, tools });
    const { traces } = await importTraces(output);
    assert.deepEqual(traces[0].messages.map(isUnlearned), [false, true, false, false]);
  }
  const output = `${tempDir()}/out.jsonl`;
  const { summary } = await convertTraces(source, { output, to: "tool-trainer", tools });
  assert.equal(summary.written, 1);
  assert.match(summary.rejected[0].reasons[0], /weight 0, which tool-trainer would learn/);
});

Deno.test("a reply of weight 0 may be a pair's rejected side, and never its chosen", async () => {
  const prompt = marked({ weight: 0 }).slice(0, 3);
  const { pairs, rejected } = await importPairs(tempFile([
    { prompt, chosen: [says("Four.")], rejected: [wrong(says("Six."))] },
    { prompt, chosen: [wrong(says("Six."))], rejected: [says("Four.")] },
  ]));
  const replies = tokenizePairs(tokenizer, pairs).examples.map((one) => replyOf(one).slice(0, -1));
  assert.deepEqual(replies.map((ids) => tokenizer.decode(ids)), ["Four.", "Six."]);
  assert.match(rejected[0].reasons[0], /chosen reply has the weight 0/);
});
