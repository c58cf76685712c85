import { merge, train } from "../../lib/mod.ts";
import { lightModel } from "../helpers.ts";
import { runLessons } from "./lessons.ts";
import { smallCourse } from "./small_course.ts";

Deno.test("the lessons that need no skill of a model run on a tiny one, with their solutions", async (t) => {
  const base_model = await lightModel();
  const project = await smallCourse({ base_model, max_traces: 16, epochs: 1 }, {
    tokens: 8,
    oneIn: 8,
  });
  await (await train(project)).watch();
  await merge(project);
  await runLessons(t, project.root, "tiny_model", [
    [/^const MODEL = .*/, `const MODEL = ${JSON.stringify(`hf:${base_model}`)};`],
    [/(?<=mode: "\w+", )limit: \d+(, skills)?/, "limit: 8"],
    ['check.csv", models', 'check.csv", limit: 8, models'],
    // A random model never calls by itself, and the preference lesson shows needless calls.
    // A reply counts as failed only if the right one would have fitted.
    [
      "generate(project,",
      "generate(await openProject({ overrides: { chat: { threshold: 0, max_new_tokens: 48 } } }),",
    ],
  ]);
});
