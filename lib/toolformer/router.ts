import { maxIndex, sum } from "d3-array";
import { shuffled } from "../data/split.ts";
import { LocalModel } from "../models/local/local.ts";
import type { Model } from "../models/model.ts";
import type { Message } from "../traces/trace.ts";
import { parseInline } from "./inline.ts";
import { NO_TASK, type Task } from "./task.ts";

const EXAMPLES_A_TASK = 4;

interface Choice {
  name: string;
  description: string;
  texts: string[];
}

const NEEDS_NO_TASK: Choice = {
  name: NO_TASK,
  description: "everyday talk or a story",
  texts: [
    "Thank you so much for the lovely flowers.",
    "I think that the blue one suits you better.",
    "He shut the door and sat down by the fire.",
    "Please keep your voice down in the library.",
  ],
};

export interface Route {
  /** Undefined for text that needs no tool. */
  task?: Task;
  /** Why a hosted model's reply named no choice. */
  problem?: string;
}

async function askedForName(model: Model, choices: Choice[], text: string, signal?: AbortSignal) {
  const menu = choices.map(({ name, description }) => `${name}: ${description}`).join("\n");
  const shots = choices.flatMap(({ name, texts }) =>
    texts.slice(0, EXAMPLES_A_TASK).map((text) => ({ name, text }))
  );
  const reply = await model.chat([
    { role: "system", content: `Say which tool can check the text. Give its name only.\n${menu}` },
    // Unshuffled, the model would just repeat the name of the last examples.
    ...shuffled(shots, (shot) => shot.text, 0).flatMap(({ name, text }): Message[] => [
      { role: "user", content: text },
      { role: "assistant", content: name },
    ]),
    { role: "user", content: text },
  ], { signal });
  return reply.refusal ?? reply.content;
}

/**
 * The choice whose examples make the text most likely. A small model is not asked for a name, since
 * it gives the same one whatever the text.
 */
async function likeliestChoice(model: LocalModel, choices: Choice[], text: string) {
  const { tokenizer } = model;
  const scores = await Promise.all(choices.map(({ description, texts }) => {
    const ask: Message = { role: "user", content: `Write a sentence with ${description}.` };
    const shown = texts.flatMap((content): Message[] => [ask, { role: "assistant", content }]);
    const prompt = tokenizer.render([...shown, ask], [], { open: true });
    const reply = tokenizer.encodeAfter(prompt, tokenizer.escape(text.trim()));
    return model.score(model.prompt([...shown, ask], []), reply);
  }));
  return choices[maxIndex(scores, (tokens) => sum(tokens))].name;
}

/** Picks a task for a piece of text, or none. */
export async function route(
  model: Model,
  text: string,
  tasks: Task[],
  { signal }: { signal?: AbortSignal } = {},
): Promise<Route> {
  if (!text.trim()) return {};
  const choices = [
    ...tasks.map((task) => ({ ...task, texts: task.examples.map((e) => parseInline(e).text) })),
    NEEDS_NO_TASK,
  ];
  const said = model instanceof LocalModel
    ? await likeliestChoice(model, choices, text)
    : await askedForName(model, choices, text, signal);
  const word = said.match(/\w+/)?.[0];
  const chosen = choices.find(({ name }) => name === word) ??
    choices.find(({ name }) => name.toLowerCase() === word?.toLowerCase());
  if (!chosen) return { problem: `The router named no task. It said: ${JSON.stringify(said)}` };
  return { task: tasks.find((task) => task.name === chosen.name) };
}
