import { SMOL, tinyModel, withEnv } from "../helpers.ts";
import { stageOf } from "../generate/services.ts";
import { serveOpenAI } from "../models/stand_ins/openai.ts";
import { assertOutputs, runSolved } from "./lessons.ts";
import { smallCourse } from "./small_course.ts";

/** It has the small teacher's faults: it searches for everything, and knows Rome regardless. */
function teacher(body) {
  const { stage, prompt, question } = stageOf(body);
  const kind = prompt.match(/Each must be (.*)/)?.[1];
  if (kind) return JSON.stringify({ questions: [1, 2, 3].map((n) => `${n}: ${kind}`) });
  if (stage === "router") return '{"decision": "search", "reason": "specificity"}';
  if (stage === "query_writer") return JSON.stringify({ query: question });
  if (stage === "critique") return '{"decision": "answer", "reason": "Enough"}';
  if (stage === "answerer") return prompt.match(/^\[1\].*\n(.*)/m)?.[1] ?? "It is Rome.";
  return "That depends on the make.";
}

Deno.test("the teacher's lessons run with a hosted teacher and a local student", async (t) => {
  const students = {
    "21_make_traces.ipynb": SMOL, // it must know the capital of Italy
    "22_own_tools.ipynb": await tinyModel(),
  };
  await using server = serveOpenAI(teacher);
  const shorten = (cell) => ({
    ...cell,
    source: cell.source.join("")
      .replace(/^const MODEL = .*/, 'const MODEL = "openai:any";')
      .replace(/epochs: \d+/, "epochs: 1"),
  });
  for (const [name, base_model] of Object.entries(students)) {
    await t.step(name, async () => {
      const { root } = await smallCourse({ base_model, per_device_batch_size: 8 });
      const cells = await withEnv(server.env, () => runSolved(root, name, shorten));
      assertOutputs(name, cells, /^Solved/);
    });
  }
});
