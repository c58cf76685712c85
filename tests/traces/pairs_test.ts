import assert from "node:assert/strict";
import { importPairs } from "../../lib/traces/import.ts";
import { pairRow } from "../../lib/traces/pair.ts";
import { showPair } from "../../lib/traces/view.ts";
import {
  calls,
  refusal,
  result,
  says,
  sharedPath,
  tempFile,
  testWithSharedData,
  user,
} from "../helpers.ts";

const tools = [{
  type: "function",
  function: { name: "f", description: "", parameters: { type: "object", properties: {} } },
}];
const read = (rows) => importPairs(tempFile(rows));

Deno.test("every shape of a pair gives the same prompt and replies", async () => {
  const [prompt, good, bad] = [[user("The sky is")], says("blue."), says("green.")];
  const hh = (reply) => `\n\nHuman: The sky is\n\nAssistant: ${reply}`;
  const rows = [
    { prompt, chosen: [good], rejected: [bad] },
    { prompt, chosen: "blue.", rejected: "green." },
    { prompt: "The sky is", chosen: " blue.", rejected: " green." },
    { chosen: [...prompt, good], rejected: [...prompt, bad] },
    { prompt: "The sky is", chosen: [...prompt, good], rejected: [...prompt, bad] },
    { chosen: "The sky is blue.", rejected: "The sky is green." },
    { chosen: hh("blue."), rejected: hh("green.") },
    { messages: prompt, chosen_response: good, rejected_response: bad },
    { input: { messages: prompt }, preferred_output: [good], non_preferred_output: [bad] },
    {
      conversations: [{ from: "human", value: "The sky is" }],
      chosen: { from: "gpt", value: "blue." },
      rejected: { from: "gpt", value: "green." },
    },
  ];
  const { pairs, rejected } = await read(rows);
  assert.deepEqual(rejected, []);
  assert.deepEqual(
    pairs.map((p) => [p.prompt, p.chosen, p.rejected]),
    rows.map(() => [prompt, good, bad]),
  );
});

Deno.test("our own rows come back as they were, and a rejected reply may be broken", async () => {
  const pair = {
    id: "a",
    prompt: [user("U")],
    tools,
    chosen: says("<tool_call> is a tag."),
    metadata: {},
  };
  const broken = { ...says('<tool_call>{"na'), verbatim: true, cut_off: true };
  const written = [broken, calls("unknown", {}), { ...says("So"), cut_off: true }, says("")]
    .map((rejected, at) => ({ ...pair, id: `${at}`, rejected }));
  const { pairs, notes } = await read(written.map(pairRow));
  assert.deepEqual([JSON.parse(JSON.stringify(pairs)), notes], [written, []]);
  assert.match(
    `${showPair(pairs[0])}`,
    /chosen +<tool_call> is a tag.\nrejected +<tool_call>{"na \(cut off\)/,
  );

  const foreign = await read([{ prompt: "U", chosen: "A", rejected: "<tool_call>{oops" }]);
  assert.deepEqual(foreign.pairs[0].rejected, { ...says("<tool_call>{oops"), verbatim: true });
});

Deno.test("turns that both sides share join the prompt, and bad rows are reported", async () => {
  const searched = [calls("f", {}), result("R")];
  const { pairs, rejected } = await read([
    {
      prompt: [user("U")],
      tools,
      chosen: [...searched, says("A")],
      rejected: [...searched, says("B")],
    },
    { prompt: "U", chosen: "A", rejected: "A" },
    { prompt: "U", tools, chosen: [calls("g", {})], rejected: "B" },
    { chosen: [user("U"), says("A")], rejected: [user("V"), says("B")] },
    { chosen: "A", rejected: "B" },
    { messages: [user("U"), says("A")] },
    { prompt: "U", chosen: 7, rejected: [] },
  ]);
  assert.deepEqual(pairs.map((p) => [p.prompt.length, p.chosen.content]), [[3, "A"]]);
  const causes = [/the same/, /no tool "g"/, /one prompt/, /no prompt/, /no pair/, /not an object/];
  assert.deepEqual(rejected.map(({ place }) => place), causes.map((_, at) => `line ${at + 2}`));
  for (const [at, cause] of causes.entries()) assert.match(rejected[at].reasons[0], cause);
  assert.match(await refusal(() => read([{ messages: [] }])), /holds no pairs/);
});

testWithSharedData("public preference files import whole, with their calls as calls", async () => {
  const files = {
    "formats/dpo_tools_paddleformers": [60, 26, 0],
    "formats/dpo_trl_text_toolcalls": [20, 20, 20],
    "when2call/train_pref_readme_example": [1, 0, 1],
  };
  for (const [name, expected] of Object.entries(files)) {
    const { pairs } = await importPairs(sharedPath(`${name}.jsonl`));
    const calling = (side) => pairs.filter((pair) => pair[side].tool_calls).length;
    assert.deepEqual([pairs.length, calling("chosen"), calling("rejected")], expected, name);
  }
});
