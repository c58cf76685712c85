import { openChat } from "../agents/chat.ts";
import { isPackageRoot } from "../config/deno_config.ts";
import { openProject } from "../config/project.ts";
import type { PresetName } from "../config/schema.ts";
import { loadData } from "../data/load.ts";
import { announce } from "../display/output.ts";
import { evaluate } from "../eval/evaluate.ts";
import { merge } from "../trainer/merge.ts";
import { train } from "../trainer/train.ts";
import { sayInTerminal } from "./chat.ts";
import { addStarter } from "./course.ts";
import { watchToEnd } from "./jobs.ts";

const DEMO_QUESTIONS = ["Who is the president of Amtrak?", "what's 1284 * 37"];

/** The whole flow. With `json` it prints nothing itself. */
export async function demo(path: string, preset: PresetName | undefined, json: boolean) {
  const show = (value: unknown) => json || console.log(value);
  const step = (number: number, title: string) => announce(`\n[${number}/6] ${title}`);

  await step(1, `Config, in ${path}`);
  const config = await addStarter(path, preset);
  const project = await openProject({ config });
  show(`Preset ${project.config.preset}: ${project.config.training.base_model}`);

  await step(2, "Data");
  show(await loadData(project));

  await step(3, "Tokenize and train");
  const job = await watchToEnd(await train(project));

  await step(4, "Merge");
  const merged = await merge(project);
  show(merged);

  await step(5, "Evaluate, on topics that training never saw");
  const report = await evaluate(project);
  show(report);

  await step(6, "Chat (the pages that it searches are invented)");
  await using chat = await openChat(project);
  const turns = [];
  for (const question of DEMO_QUESTIONS) {
    show(`user      ${question}`);
    turns.push({ question, ...await (json ? chat.say(question) : sayInTerminal(chat, question)) });
    chat.reset();
  }
  const tt = isPackageRoot(".") ? "deno task tt" : "tt";
  show(`\nYour turn: ${tt} chat --config ${config}`);
  return { config, job, merged: merged.folder, summary: report.summary, chat: turns };
}
