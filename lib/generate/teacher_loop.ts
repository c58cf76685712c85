/** The teacher calls the project's tools itself, in the loop that the student will be run in. */
import { fillPrompt, type Prompts } from "../agents/prompts.ts";
import { UnusableReply } from "../agents/stages.ts";
import { type LoopOptions, runEpisode } from "../agents/tool_loop.ts";
import { ServiceError } from "../requests/retry.ts";
import type { Message } from "../traces/trace.ts";

export interface TeacherLoop extends LoopOptions {
  prompts: Prompts;
}

/** The teacher's system prompt. It is left out of the trace, so the student never sees it. */
export function teacherPrompt({ prompts }: TeacherLoop): Message {
  return { role: "system", content: fillPrompt(prompts, "tool_user", {}) };
}

export async function answerWithTools(loop: TeacherLoop, question: string): Promise<Message[]> {
  const asked: Message = { role: "user", content: question };
  const ask: TeacherLoop["ask"] = ({ messages, ...request }) =>
    loop.ask({ messages: [teacherPrompt(loop), ...messages], ...request });
  const { messages, problem } = await runEpisode([asked], { ...loop, ask });
  if (problem?.kind === "rejected") throw new ServiceError(problem.message, "request");
  // An empty answer has a filter of its own.
  if (problem && problem.kind !== "empty") throw new UnusableReply(problem.message);
  return [asked, ...messages];
}
