import { globSync } from "node:fs";
import { join } from "node:path";
import { writeWhole } from "../../lib/base/files.ts";
import { serveTavily, stageOf } from "../generate/services.ts";
import { sharedPath, tempDir, tt } from "../helpers.ts";
import { serveOpenAI } from "../models/stand_ins/openai.ts";

export const rowsOf = (path) =>
  Deno.readTextFileSync(path).split("\n").filter(Boolean).map((line) => JSON.parse(line));

/** Gives the replies that the sample's own traces record, with each query put through `reword`. */
function recordedTeacher(reword) {
  const traces = rowsOf(sharedPath("tool_trainer/outputs/traces.jsonl"));
  return (body) => {
    const { stage, prompt, question } = stageOf(body);
    if (!stage) return "OK";
    const { messages, labels } = traces.find((trace) => trace.messages[0].content === question);
    const queries = messages.flatMap((message) => message.tool_call?.arguments.query ?? []);
    const replies = {
      router: {
        decision: labels.search_used ? "search" : "no_search",
        reason: labels.search_reason,
      },
      query_writer: { query: reword(queries[/repeat: none/.test(prompt) ? 0 : 1] ?? "") },
      critique: { decision: queries.length > 1 ? "re_search" : "answer", reason: "Not there" },
    };
    return stage === "answerer" ? messages.at(-1).content : JSON.stringify(replies[stage]);
  };
}

/** A copy of tool-trainer's sample project, with its keys in .env, in lower case. */
export async function sampleProject() {
  const [cwd, source] = [tempDir(), sharedPath("tool_trainer")];
  for (const name of globSync("**/*.*", { cwd: source })) {
    const bytes = Deno.readFileSync(join(source, name));
    await writeWhole(join(cwd, name), (draft) => Deno.writeFile(draft, bytes));
  }
  const project = { cwd, reword: (query) => query };
  const teacher = serveOpenAI(recordedTeacher((query) => project.reword(query)), { key: "sk-1" });
  const search = serveTavily(() => []);
  const variables = Object.entries({ ...teacher.env, ...search.env });
  const envText = variables.map(([name, value]) => `${name.toLowerCase()}=${value}\r\n`).join("");
  Deno.writeTextFileSync(join(cwd, ".env"), envText);
  // Empty counts as unset, so that a developer's own keys are never used.
  const env = Object.fromEntries(variables.map(([name]) => [name, ""]));
  return Object.assign(project, {
    teacher,
    search,
    envText,
    type: (line) => tt(line.split(" "), { cwd, env }),
    [Symbol.asyncDispose]: () => Promise.all([teacher.close(), search.close()]),
  });
}
