import assert from "node:assert/strict";
import { withEnv } from "../helpers.ts";
import { serveOpenAI } from "../models/stand_ins/openai.ts";
import { hasTag, runEdited, runLessons, textOf } from "./lessons.ts";
import { smallCourse } from "./small_course.ts";

Deno.test("each prompting lesson runs on its real model, with its solutions", async (t) => {
  await runLessons(t, (await smallCourse()).root, "prompting");
});

function reply({ messages: [first, ...rest] }) {
  const last = rest.at(-1).content;
  if (first.content.startsWith("Say which tool")) return "Calculator";
  if (first.content.startsWith("Copy the text")) return `${last} [Calculator(6 * 7)]`;
  if (last.startsWith("Observation:")) return last.replace("Observation", "Final Answer");
  return 'Action: {"action": "get_weather", "action_input": {"location": "X"}}\nObservation: fog';
}

Deno.test("with one line changed, they run on a hosted model, but for local cells", async () => {
  const { root } = await smallCourse({}, { oneIn: 8 });
  await using server = serveOpenAI(reply, { chatOnly: true });
  const lessons = {
    "01_agent.ipynb": /fog.*Final Answer: X: 17 degrees.*Final Answer: X: 17 degrees/s,
    "02_inline_calls.ipynb": /5,779,763\. \[Calculator\(6 \* 7\) -> 42\]/,
    "04_prompt_or_tune.ipynb": /openai:any.*ReAct.*openai:any.*native/s,
  };
  for (const [name, expected] of Object.entries(lessons)) {
    const edit = (cells) => {
      // Training does not depend on that line, and tiny_model_test.ts runs it.
      const training = cells.findIndex(({ source }) => source.includes("## Tuned\n"));
      return cells.slice(0, training < 0 ? undefined : training)
        .filter((cell) => !hasTag(cell, "local"))
        .map((cell) => ({
          ...cell,
          source: cell.source.join("").replace(/^const MODEL = .*/, 'const MODEL = "openai:any";'),
        }));
    };
    const cells = await withEnv(server.env, () => runEdited(root, name, edit));
    assert.match(cells.map(textOf).join("\n"), expected);
  }
});
