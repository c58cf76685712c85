import assert from "node:assert/strict";
import { writeText } from "../../lib/base/files.ts";
import { generate, readTraces, replay } from "../../lib/mod.ts";
import { newProject, SMOL, tempFile } from "../helpers.ts";

const MODULE = `export const stock = {
  name: "stock",
  description: "Count a product.",
  parameters: {
    type: "object",
    properties: { product: { enum: ["kettle", "lamp"] } },
    required: ["product"],
  },
  run: ({ product }) => "There are 4 of: " + product,
};`;

Deno.test("a real small teacher is held to the form, and may not invent an argument", async () => {
  const { project } = await newProject({
    teacher: { model: `hf:${SMOL}`, max_new_tokens: 200 },
    tool: { module: "shop.ts" },
  });
  await writeText(project.path("shop.ts"), MODULE);
  const metadata = { written_as: "call", tool: "stock" };
  const input = tempFile([
    { id: "said", question: "How many of the kettle are there?", metadata },
    { id: "unsaid", question: "How many are there?", metadata },
  ]);
  const [output, again] = [`${input}.traces`, `${input}.again`];
  const { rejected } = (await generate(project, { input, output })).summary;
  assert.deepEqual(rejected.map(({ id }) => id), ["unsaid"]);
  assert.match(rejected[0].reason, /does not say "(kettle|lamp)", the teacher's product/);
  const [{ messages }] = await readTraces(output);
  assert.deepEqual(messages[1].tool_calls[0].function.arguments, { product: "kettle" });
  assert.equal(messages[2].content, "There are 4 of: kettle");
  await replay(project, { input, output: again });
  assert.equal(Deno.readTextFileSync(again), Deno.readTextFileSync(output));
});
