/**
 * A small local teacher can't reliably decide on a call or write one. So the question's
 * `written_as` label decides, and the teacher writes only the arguments and the answer.
 */
import { fillPrompt } from "../agents/prompts.ts";
import { askForm, askText, completeReply, UnusableReply } from "../agents/stages.ts";
import { isRecord } from "../base/json.ts";
import type { Form } from "../models/model.ts";
import { callFault } from "../traces/check.ts";
import { literalIn } from "../traces/literal.ts";
import type { Message, ToolCall, ToolSpec } from "../traces/trace.ts";
import { type TeacherLoop, teacherPrompt } from "./teacher_loop.ts";

async function writeCall(loop: TeacherLoop, spec: ToolSpec, question: string): Promise<ToolCall> {
  const { name, parameters: { properties, required = [] } } = spec.function;
  const names = required as string[];
  const schemaOf = (key: string) =>
    isRecord(properties) && isRecord(properties[key]) ? properties[key] : {};
  const form: Form = Object.fromEntries(
    names.map((key) => [key, (schemaOf(key).enum as unknown[])?.map(String) ?? "text"]),
  );
  const tool = JSON.stringify(spec.function);
  const prompt = fillPrompt(loop.prompts, "arguments", { tool, question });
  const texts = names.length ? await askForm(loop.ask, "arguments", prompt, form) : {};
  const [key, value] =
    Object.entries(texts).find(([key, text]) =>
      schemaOf(key).type !== "boolean" &&
      !question.toLowerCase().includes(String(text).toLowerCase())
    ) ?? [];
  // Such a trace would teach the student to make arguments up.
  if (key) throw new UnusableReply(`the question does not say "${value}", the teacher's ${key}`);
  const typed = Object.entries(texts).map(([key, text]) => [
    key,
    schemaOf(key).type === "string" ? text : literalIn(String(text)) ?? text,
  ]);
  return { type: "function", function: { name, arguments: Object.fromEntries(typed) } };
}

/** Calls `tool` once if there is one, and answers. */
export async function answerGuided(
  loop: TeacherLoop,
  question: string,
  tool?: ToolSpec,
): Promise<Message[]> {
  const asked: Message = { role: "user", content: question };
  if (!tool) {
    // No tools are listed, since a small model would recite them instead of answering.
    const messages = [teacherPrompt(loop), asked];
    const { content } = completeReply(await loop.ask({ messages }), "teacher");
    return [asked, { role: "assistant", content }];
  }
  const call = await writeCall(loop, tool, question);
  const calling: Message = { role: "assistant", content: "", tool_calls: [call] };
  if (callFault(call, loop.toolbox.specs)) return [asked, calling];
  const result = await loop.toolbox.run(call, { position: 0, signal: loop.signal });
  // The result goes in the prompt, since a small model would copy a tool message's markup.
  const prompt = fillPrompt(loop.prompts, "answerer", { question, results_block: result });
  return [
    asked,
    calling,
    { role: "tool", name: call.function.name, content: result },
    { role: "assistant", content: await askText(loop.ask, "answerer", prompt) },
  ];
}
