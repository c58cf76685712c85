/** Loopback stand-ins for a teacher and Tavily, and a project that uses them. */
import { join } from "node:path";
import { stringify } from "yaml";
import { jsonLines } from "../../lib/base/files.ts";
import { generate, openProject, replay } from "../../lib/mod.ts";
import { tempDir, withEnv } from "../helpers.ts";
import { openAIError, serveOpenAI } from "../models/stand_ins/openai.ts";
import { failure, serve } from "../models/stand_ins/server.ts";

export const TAVILY_KEY = "tvly-dev-secret";

export const tavilyError = (status, error = "Refused.") => failure(status, { detail: { error } });

/** `script` gives a query's results, or a `Response`. */
export function serveTavily(script) {
  return serve(async ({ path, headers, body, number }) => {
    const key = headers.get("authorization");
    if (path !== "/search") return tavilyError(404);
    if (key !== `Bearer ${TAVILY_KEY}`) return tavilyError(401, `Invalid key ${key}`);
    if (body.query.length > 400 || !(body.max_results <= 20)) return tavilyError(400);
    const results = await script(body.query, number);
    if (results instanceof Response) return results;
    return Response.json({ query: body.query, results, images: [], response_time: 0.1 });
  }, (url) => ({ TAVILY_BASE_URL: url, TAVILY_API_KEY: TAVILY_KEY }));
}

export function stageOf({ messages }) {
  const prompt = messages.at(-1).content;
  const stages = {
    router: /^Decide whether/,
    query_writer: /^Write a web search/,
    critique: /^Judge whether/,
    answerer: /^Answer the question/,
    agreement: /^A student answered/,
  };
  const stage = Object.keys(stages).find((name) => stages[name].test(prompt));
  return { stage, prompt, question: prompt.match(/^Question: (.*)/m)?.[1] };
}

/** It searches for what mentions a pier, and twice for a hidden one. */
export function pierTeacher(body) {
  const { stage, prompt, question } = stageOf(body);
  const json = JSON.stringify;
  if (stage === "router") {
    const search = /pier/i.test(question);
    return json({
      decision: search ? "search" : "no_search",
      reason: search ? "specificity" : "parametric_ok",
    });
  }
  if (stage === "query_writer") {
    return json({ query: question + (/repeat: none/.test(prompt) ? "" : " survey") });
  }
  const length = prompt.match(/It is \d+ metres long\./)?.[0];
  if (stage === "critique") {
    return json({ decision: length ? "answer" : "re_search", reason: "No length is given" });
  }
  return length ?? (/No search was made/.test(prompt) ? "Hello." : "I could not find that.");
}

export function pierResults(query) {
  if (/hidden/.test(query) && !/survey/.test(query)) return [];
  const content = `It is ${Number(query.match(/\d+/)?.[0] ?? 0) + 7} metres long.`;
  return [{ title: "Piers", url: "https://example.org/piers", content, score: 0.9 }];
}

export const pierQuestions = (count) =>
  Array.from({ length: count }, (_, at) => ({
    id: `q${at}`,
    question: [`How long is pier ${at}?`, `Greet guest ${at}.`, `How long is hidden pier ${at}?`][
      at % 3
    ],
  }));

/** Wraps a script so that one request in five fails, in each of the ways that may pass. */
export function flaky(script, error, random) {
  return (...args) => {
    if (random() >= 0.2) return script(...args);
    return error([429, 500, 502, 503][Math.floor(random() * 4)], "Try again.");
  };
}

export { openAIError };

/** A project, its two servers, and calls that run with their addresses. */
export function school(
  { teacher = pierTeacher, search = pierResults, settings = {}, questions = pierQuestions(3) } = {},
) {
  const root = tempDir();
  const path = (name) => join(root, name);
  const servers = {
    teacher: serveOpenAI(teacher, { key: "sk-secret" }),
    search: serveTavily(search),
  };
  const env = { ...servers.teacher.env, ...servers.search.env };
  const tool = { provider: "tavily", ...settings.tool };
  Deno.writeTextFileSync(
    path("config.yaml"),
    stringify({ project: { paths_from: "config" }, ...settings, tool }),
  );
  Deno.writeTextFileSync(path("questions.jsonl"), jsonLines(questions));
  const files = { input: path("questions.jsonl"), output: path("traces.jsonl") };
  const step = (work) => ({ overrides, variables, ...options } = {}) =>
    withEnv(
      { ...env, ...variables },
      async () =>
        work(await openProject({ config: path("config.yaml"), overrides }), {
          ...files,
          ...options,
        }),
    );
  const text = (name = "traces.jsonl") => Deno.readTextFileSync(path(name));
  return {
    ...servers,
    root,
    env,
    path,
    text,
    step,
    generate: step(generate),
    replay: step(replay),
    rows: (name) => text(name).split("\n").filter(Boolean).map((line) => JSON.parse(line)),
    requests: () => servers.teacher.requests.length + servers.search.requests.length,
    [Symbol.asyncDispose]: () => Promise.all([servers.teacher.close(), servers.search.close()]),
  };
}
