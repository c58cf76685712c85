import type { Message, ToolSpec, Trace } from "./trace.ts";

export type AssistantTurn = Extract<Message, { role: "assistant" }>;

export interface RejectedTurn extends AssistantTurn {
  /** `content` is what a model wrote, with the markup of a call that can't be read. */
  verbatim?: boolean;
  /** The model had not finished, so no end token follows. */
  cut_off?: boolean;
}

/** Two replies to one prompt, of which the chosen one is better. */
export interface Pair {
  id: string;
  prompt: Message[];
  tools: ToolSpec[];
  chosen: AssistantTurn;
  rejected: RejectedTurn;
  metadata: Record<string, unknown>;
}

/** The conversation that ends with one of the replies. */
export function traceOfPair(pair: Pair, reply: Message = pair.chosen): Trace {
  const { id, prompt, tools, metadata } = pair;
  return { id, messages: [...prompt, reply], tools, metadata };
}

/** The pair as a row of a file, in TRL's conversational format. */
export function pairRow(pair: Pair): { id: string } & Record<string, unknown> {
  return { ...pair, chosen: [pair.chosen], rejected: [pair.rejected] };
}
