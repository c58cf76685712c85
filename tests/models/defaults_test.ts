import assert from "node:assert/strict";
import { join } from "node:path";
import { estimateGeneration } from "../../lib/generate/estimate.ts";
import { parseConfig } from "../../lib/config/parse.ts";
import { generate, openProject, readTraces } from "../../lib/mod.ts";
import { teacherSettings } from "../../lib/models/cached.ts";
import { FORMER_DEFAULT } from "../../lib/models/defaults.ts";
import { chatTokens } from "../../lib/models/reply.ts";
import { exam, isJudging, pierModel, QUESTIONS } from "../eval/exam.ts";
import { openAIError, pierQuestions, pierTeacher, school } from "../generate/services.ts";
import { announced, refusal, tempFile, user, withEnv } from "../helpers.ts";
import { releasedProject } from "../released/project.ts";
import { OPENAI, openWith } from "./hosted_services.ts";
import { serveAnthropic } from "./stand_ins/anthropic.ts";
import { serveOpenAI } from "./stand_ins/openai.ts";

const AS_BEFORE = { overrides: { teacher: { model: FORMER_DEFAULT } } };
const modelsIn = (requests) => [...new Set(requests.map(({ model }) => model))];
const teachersIn = (rows) => [...new Set(rows.map(({ metadata }) => metadata.teacher))];

Deno.test("the default teacher is current, has a price and doesn't reason", async () => {
  await using at = school();
  const { summary } = await at.generate({ overrides: { generation: { max_cost: 1 } } });
  assert.deepEqual([summary.priced, teachersIn(at.rows())], [true, ["openai:gpt-6-luna"]]);
  const { reasoning_effort, temperature } = at.teacher.requests.at(-1);
  assert.deepEqual([reasoning_effort, temperature], ["none", 0.2]);
});

Deno.test("teacher.reasoning_effort is sent, and its replies are cached apart", async () => {
  await using at = school({ questions: pierQuestions(1) });
  await at.generate();
  await at.generate({ overrides: { teacher: { reasoning_effort: "high" } } });
  assert.equal(at.teacher.requests.at(-1).reasoning_effort, "high");
});

Deno.test("each provider has a default of its own, or asks for a name", async () => {
  await using at = school();
  await using claude = serveAnthropic(() => "Hi");
  const settingsAt = (provider) =>
    at.step(teacherSettings)({ overrides: { teacher: { provider } } });
  const { open, price } = await settingsAt("anthropic");
  await (await withEnv(claude.env, open)).chat([user("Hello")]);
  const [{ model, output_config }] = claude.requests;
  assert.deepEqual([model, output_config, price.output], [
    "claude-haiku-5-5",
    { effort: "low" },
    0.5,
  ]);
  assert.match(
    await refusal(() => settingsAt("hf-api")),
    /no default .* Name one as teacher\.model/,
  );
});

Deno.test("the first release's replies are not paid for again, and new work gets the new default", async () => {
  await using copy = releasedProject();
  await using teacher = serveOpenAI(pierTeacher);
  const project = await openProject({ config: join(copy.root, "config.yaml") });
  const [input, stored] = [
    project.path("data/questions.jsonl"),
    project.output("generated/search.jsonl"),
  ];
  const traces = await readTraces(stored);
  // Its searches found nothing. Today's would find the piers, and a new result needs a new reply.
  const corpus = project.path("data/corpus");
  for (const { name } of Deno.readDirSync(corpus)) {
    Deno.writeTextFileSync(`${corpus}/${name}`, "Knead the dough twice.");
  }
  await withEnv({ ...copy.env, ...teacher.env }, async () => {
    const output = project.output("again.jsonl");
    assert.equal((await estimateGeneration(project, { input, output })).summary.rows, 0);
    for (const options of [{ output }, { output: stored, resume: true }]) {
      const said = await announced(() => generate(project, { input, ...options }));
      assert.match(said, /begun with openai:gpt-4o-mini.*set teacher\.model to openai:gpt-6-luna/);
      assert.deepEqual(await readTraces(options.output), traces);
    }
    assert.deepEqual(teacher.requests, []);
    const fresh = tempFile([{ id: "new", question: "Greet the new guest." }]);
    await generate(project, { input: fresh, output: project.output("new.jsonl") });
    assert.deepEqual(modelsIn(teacher.requests), ["gpt-6-luna"]);
  });
});

Deno.test("a file that the former default began is resumed with it, until it is retired", async () => {
  let isRetired = false;
  const gone = () => openAIError(404, "The model has been deprecated.", "model_not_found");
  await using at = school({ teacher: (body) => isRetired ? gone() : pierTeacher(body) });
  await at.generate({ ...AS_BEFORE, limit: 1, cache: false });
  await at.generate({ resume: true, limit: 1 });
  assert.deepEqual([at.rows().length, teachersIn(at.rows())], [2, [FORMER_DEFAULT]]);
  isRetired = true;
  const said = await refusal(() => at.generate({ resume: true }));
  assert.match(said, /retired, set teacher\.model.* such as openai:gpt-6-luna/);
  assert.equal(at.rows().length, 2);
});

Deno.test("an evaluation keeps the judge that began it, and a new one gets the default", async () => {
  await using at = exam();
  const judges = () => modelsIn(at.teacher.requests.splice(0).filter(isJudging));
  const first = (count) => `local:${tempFile(QUESTIONS.slice(0, count))}`;
  const byDefault = { judge: undefined, overrides: { evaluation: { judge_provider: "openai" } } };
  await at.evaluate({ judge: FORMER_DEFAULT, benchmark: first(2) });
  assert.deepEqual(judges(), ["gpt-4o-mini"]);
  for (const [count, asked] of [[2, []], [2, []], [4, ["gpt-4o-mini"]]]) {
    const { summary } = await at.evaluate({ ...byDefault, resume: true, benchmark: first(count) });
    assert.deepEqual([summary.judge_model, judges()], [FORMER_DEFAULT, asked]);
  }
  const { summary } = await at.evaluate({ ...byDefault, output: at.path("new") });
  assert.deepEqual([summary.judge_model, judges()], ["openai:gpt-6-luna", ["gpt-6-luna"]]);
});

Deno.test("a model that takes tools only through Responses teaches, is scored and judges", async () => {
  const model = "openai:gpt-6-astra";
  const sums = ({ messages }) =>
    messages.at(-1).role === "tool"
      ? "It is 42."
      : { calls: [{ name: "calculator", arguments: { expression: "6 * 7" } }] };
  await using at = exam({
    model: (body) => isJudging(body) ? pierModel(body) : sums(body),
    questions: [{ id: "q", question: "What is 6 times 7?", answer: "42" }],
    settings: { teacher: { model }, tool: { provider: "local", built_in: ["calculator"] } },
  });
  await at.generate();
  const roles = at.rows()[0].messages.map(({ role }) => role);
  assert.deepEqual(roles, ["user", "assistant", "tool", "assistant"]);
  assert.ok(at.teacher.requests.at(-1).input.some(({ type }) => type === "reasoning"));
  const { summary } = await at.evaluate({ models: [model], judge: model });
  assert.deepEqual([summary.judge_model, summary.n_correct], [model, 1]);
});

Deno.test("a hosted model's chat has room to reason, unless the limit was set", async () => {
  const model = await openWith({ OPENAI_API_KEY: "unused" }, OPENAI.spec);
  const limit = (yaml, of) => chatTokens(parseConfig(yaml).config, of);
  const limits = [limit("", model), limit("chat: {max_new_tokens: 50}", model), limit("", {})];
  assert.deepEqual(limits, [1024, 50, 160]);
});
