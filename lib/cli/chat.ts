import type { Command } from "commander";
import process from "node:process";
import { createInterface } from "node:readline";
import { type Chat, openChat, type Turn } from "../agents/chat.ts";
import { messageOf } from "../base/errors.ts";
import { openProject } from "../config/project.ts";
import { printable } from "../display/view.ts";
import { formatOf } from "../models/reply.ts";
import { groundingLines } from "../tools/grounding.ts";
import { linesOf, linesView } from "../traces/view.ts";
import { modelName, projectCommand } from "./shared.ts";

const write = (text: string) => process.stdout.write(printable(text));

/** Streams the answer. A call is shown whole, once it has been read. */
export async function sayInTerminal(chat: Chat, text: string): Promise<Turn> {
  const format = formatOf(chat.model);
  let shown = "";
  const turn = await chat.say(text, {
    onText(draft) {
      const prose = format.proseSoFar(draft).trimStart();
      if (prose.length <= shown.length) return;
      write((shown ? "" : "assistant ") + prose.slice(shown.length));
      shown = prose;
    },
    onMessage(message) {
      // An end that looked like the start of a call was held back.
      if (shown && message.content.startsWith(shown)) write(message.content.slice(shown.length));
      const lines = linesOf(message).filter(({ label }) => !shown || label !== "assistant");
      write((shown ? "\n" : "") + (lines.length ? `${linesView(lines)}\n` : ""));
      shown = "";
    },
  });
  if (turn.grounding) write(`${linesView(groundingLines(turn.grounding))}\n`);
  if (turn.problem) write(`problem   ${turn.problem}\n`);
  return turn;
}

/** One turn for each line of standard input. With `json`, one JSON line comes back for each. */
async function chatInTerminal(chat: Chat, json: boolean): Promise<void> {
  const typing = Deno.stdin.isTerminal();
  const ask = () => typing && process.stderr.write("user      ");
  if (typing) console.error("/reset forgets the conversation. Ctrl-D leaves.");
  ask();
  for await (const line of createInterface({ input: process.stdin, terminal: false })) {
    try {
      if (line.trim() === "/reset") chat.reset();
      else if (line.trim() && json) console.log(JSON.stringify(await chat.say(line)));
      else if (line.trim()) await sayInTerminal(chat, line);
    } catch (error) {
      if (!typing) throw error;
      console.error(`\n${printable(messageOf(error))}`);
    }
    ask();
  }
}

export function addChat(tt: Command): void {
  projectCommand(tt, "chat", "talk to the model, one line of standard input a turn")
    .option("--model <name>", "tuned (the default), base, job:ID or a spec", modelName)
    .action(async ({ json, config, model }) => {
      await using chat = await openChat(await openProject({ config }), { model });
      await chatInTerminal(chat, json);
    });
}
