import assert from "node:assert/strict";
import { notebookNames } from "../../lib/cli/course.ts";
import { packagePath } from "../../lib/config/files.ts";
import { executeNotebook, formatNotebook } from "../../scripts/run_notebooks.ts";
import { smallCourse } from "./small_course.ts";

// One pattern for each code cell, in order: a headless run passes even when a display throws.
const EXPECTED = {
  "10_config.ipynb": [
    /quick/,
    /training\.base_model.*SmolLM2-135M/,
    /lerning_rate is unknown.*training\.learning_rate/s,
    /2 faults.*whole number.*auto, cuda, mps, cpu/s,
    /GFLOP\/s.*quick.*\d GB.*7b.*your config/s,
  ],
  "11_data.ipynb": [
    /train.*validation.*test/s,
    /call +web_search.*call +web_search.*source: invented\//s,
    /Chart: Traces by kind/,
    /Chart: Words/,
    /The first 6 of \d+ rows/,
    /"([1-9]\d*) of \1 held-out/,
    /"0 of \d+ topics/,
    /line 1: the last message.*line 2: .*no tool "weather"/s,
  ],
  "12_tokenize.ipynb": [
    /call +calculator/,
    /assistant\n<\|im_end\|>/,
    /drops the tool description/,
    /Work out arithmetic.*<tool_call>\n\{"name": "calculator"/s,
    /⟦<tool_call>.*<\|im_end\|>⟧/s,
    /<\/tool_response>.*⟦[^<]+<\|im_end\|>⟧/s,
    /probability.*"tool".*\d\.\d/s,
    /the reply.*\d\.\d.*everything.*\d\.\d/s,
  ],
  "13_train.ipynb": [
    /LoRA trains 4,884,480 weights.*q_proj/s,
    /Chart: NF4 changes .* by \d+\.\d%/,
    /Started job [0-9a-f]{12}/,
    /(cancelled|done) at step \d+/,
    /tokens\/s · done in.*Chart: Loss/s,
    /tokens computed/,
    /Packed job (\w{12}).*outputs\/packed\/tooltutor-\1\.ipynb.*tt job import/s,
    /^(?=.*done\W+local)(?=.*packed\W+manual)/s,
  ],
  "14_merge.ipynb": [
    /rounded again/,
    /float32.*logit gap/s,
    /chat_template\.jinja.*model\.safetensors/s,
  ],
  "15_eval.ipynb": [
    /Evaluating tuned (\d+)\/\1.*Evaluating base \1\/\1/s,
    /untuned: balanced accuracy 0\.\d\d \(.*malformed call.*\ntuned: balanced accuracy/s,
    /never call.*always call.*untuned/s,
    /Chart: Chance of a call/,
    /tuned: \d+ wrong/,
  ],
  "16_chat.ipynb": [
    /chance of a call: 0\.\d\d\nassistant \S/,
    /\ncall +\w+\(\{.*\nresult .*\nassistant \S/s,
    /thanks.*\nassistant \S/s,
    /1284.*45 days/s,
    /Wozzeck.*80 euros.*Tartu/s,
    /^$/,
  ],
  "20_shared_prefixes.ipynb": [
    /\d{3}, \d{3}/,
    /Chart: .* tokens become .*: [2-9]\.\d× fewer/,
    /each example alone.*as a tree.*\d\.\d×/s,
    /Chart: .* tokens become .*: 1\.\d× fewer/,
  ],
};

function assertOutputs(name, json) {
  const cells = JSON.parse(json).cells.filter((cell) => cell.cell_type === "code");
  assert.equal(cells.length, EXPECTED[name].length, name);
  cells.forEach(({ outputs }, at) => {
    const text = outputs.map((output) =>
      [output.text ?? output.data?.["text/plain"]].flat().join("")
    )
      .join("\n").replace(/\p{Cc}\[\d+m/gu, "").trim();
    assert.match(text, EXPECTED[name][at], `${name}, code cell ${at + 1}:\n${text}`);
    assert.ok(
      outputs.every((output) => output.output_type !== "error" && output.name !== "stderr"),
    );
    if (text.includes("[Chart:")) assert.ok(outputs.some(({ data }) => data?.["image/svg+xml"]));
  });
}

Deno.test("the committed notebooks hold a run's outputs, and no path of its machine", async () => {
  assert.deepEqual(await notebookNames(), Object.keys(EXPECTED));
  for (const name of Object.keys(EXPECTED)) {
    const json = Deno.readTextFileSync(packagePath(`notebooks/${name}`));
    assertOutputs(name, json);
    assert.doesNotMatch(json, /\/(tmp|root|home|Users|work)\//);
  }
});

Deno.test("the notebooks' code is formatted", async () => {
  for (const name of await notebookNames()) {
    const json = Deno.readTextFileSync(packagePath(`notebooks/${name}`));
    assert.ok(formatNotebook(json) === json, `Pass ${name} through deno fmt --ext=ipynb -`);
    const untidy = json.replace('"import {', '"import   {');
    assert.ok(untidy !== json && formatNotebook(untidy) === json, name);
  }
});

Deno.test("each notebook runs in a fresh Deno kernel", async (t) => {
  const { root } = await smallCourse();
  for (const name of await notebookNames()) {
    await t.step(name, async () => assertOutputs(name, await executeNotebook(root, name)));
  }
});
