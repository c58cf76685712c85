import { SMOL, withEnv } from "../helpers.ts";
import { stageOf } from "../generate/services.ts";
import { serveOpenAI } from "../models/stand_ins/openai.ts";
import { assertOutputs, runSolved } from "./lessons.ts";
import { smallCourse } from "./small_course.ts";

/** It has the small teacher's faults: it searches for everything, and knows Rome regardless. */
function teacher(body) {
  const { stage, prompt, question } = stageOf(body);
  if (stage === "router") return '{"decision": "search", "reason": "specificity"}';
  if (stage === "query_writer") return JSON.stringify({ query: question });
  if (stage === "critique") return '{"decision": "answer", "reason": "Enough"}';
  if (stage === "answerer") return prompt.match(/^\[1\].*\n(.*)/m)?.[1] ?? "It is Rome.";
  return "That depends on the make.";
}

Deno.test("the teacher's lesson runs with a hosted teacher and a local student", async () => {
  await using server = serveOpenAI(teacher);
  const hosted = (cell) => ({
    ...cell,
    source: cell.source.join("").replace(/^const MODEL = .*/, 'const MODEL = "openai:any";'),
  });
  // The student must know the capital of Italy.
  const { root } = await smallCourse({ base_model: SMOL, per_device_batch_size: 8 });
  const name = "21_make_traces.ipynb";
  assertOutputs(name, await withEnv(server.env, () => runSolved(root, name, hosted)), /^Solved/);
});
