import { messageOf, TooltutorError } from "../base/errors.ts";
import { callsOf, isLearned, type Message, type ToolSpec, type Trace } from "../traces/trace.ts";
import { type Caveat, caveatsOf, type WrittenReply } from "./caveats.ts";
import type { ChatTokenizer } from "./tokenizer.ts";

/** One assistant turn: the prompt that chat would send at that moment, then the reply. */
export interface Example {
  trace: string;
  ids: number[];
  /** One for each token of the reply, which is the end of `ids`. The rest is not learned. */
  weights: number[];
}

export interface ExampleOptions {
  /** The weight of a reply's first token, where the model chooses between a call and an answer. */
  decisionWeight?: number;
}

export function promptOf({ ids, weights }: Example): number[] {
  return ids.slice(0, -weights.length);
}

export function replyOf({ ids, weights }: Example): number[] {
  return ids.slice(-weights.length);
}

/**
 * Every token of a plain text is learned except the first, which has no context to predict it from.
 */
function textExample(tokenizer: ChatTokenizer, trace: string, text: string): Example {
  const ids = [...tokenizer.encodeDocument(tokenizer.escape(text)), tokenizer.endToken.id];
  return { trace, ids, weights: ids.slice(1).map(() => 1) };
}

interface Turn extends WrittenReply {
  prompt: string;
}

/**
 * The text that the template writes for `reply`; undefined if adding it changes the text before it.
 */
function textAfter(
  tokenizer: ChatTokenizer,
  context: Message[],
  tools: ToolSpec[],
  reply: Message,
  prompt = tokenizer.render(context, tools, { open: true }),
): string | undefined {
  const whole = tokenizer.render([...context, reply], tools);
  if (whole.startsWith(prompt)) return whole.slice(prompt.length).split(tokenizer.endToken.text)[0];
}

/** Each prompt is rendered afresh, as templates may rewrite earlier turns. */
function turnsOf(tokenizer: ChatTokenizer, { tools, ...trace }: Trace): Turn[] {
  if (trace.text !== undefined) return [];
  const messages = tokenizer.fit(trace.messages);
  // To get a reply's text, it is rendered straight after the first question, where the template has
  // no earlier reply to rewrite.
  const opening = messages.slice(0, messages.findIndex(({ role }) => role === "user") + 1);
  const firstPrompt = tokenizer.render(opening, tools, { open: true });
  return messages.flatMap((message, turn) => {
    // Chat never asks for a reply while a call has no result.
    if (!isLearned(message) || callsOf(messages[turn - 1]).length) return [];
    // Mistral writes the system turn only while the question is the last turn.
    const text = textAfter(tokenizer, opening, tools, message, firstPrompt) ??
      textAfter(tokenizer, opening.slice(-1), tools, message);
    if (text === undefined) {
      throw new TooltutorError(`the template puts messages[${turn}] after another prompt`);
    }
    const prompt = turn === opening.length
      ? firstPrompt
      : tokenizer.render(messages.slice(0, turn), tools, { open: true });
    return [{ message, prompt, text }];
  });
}

function encodeTurns(
  tokenizer: ChatTokenizer,
  trace: Trace,
  turns: Turn[],
  { decisionWeight = 1 }: ExampleOptions,
): Example[] {
  if (trace.text !== undefined) return [textExample(tokenizer, trace.id, trace.text)];
  return turns.map(({ prompt, text }) => {
    const reply = [...tokenizer.encodeAfter(prompt, text), tokenizer.endToken.id];
    return {
      trace: trace.id,
      ids: tokenizer.encode(prompt).concat(reply), // a spread would leave spare room in each
      weights: reply.map((_, at) => at === 0 ? decisionWeight : 1),
    };
  });
}

/** A trace's examples: one for each of the assistant's turns, except those of weight 0. */
export function examplesOf(
  tokenizer: ChatTokenizer,
  trace: Trace,
  options: ExampleOptions = {},
): Example[] {
  return encodeTurns(tokenizer, trace, turnsOf(tokenizer, trace), options);
}

export interface Tokenized {
  examples: Example[];
  /** The ids of the traces that fit. */
  kept: string[];
  /**
   * Traces over the length limit. They are dropped, since a truncated one could teach half a call.
   */
  dropped: { id: string; tokens: number }[];
  /** Traces with text that spells a control token. */
  escaped: string[];
  /** Traces that are kept, but not learned quite as they stand, by the reason. */
  flagged: Partial<Record<Caveat, string[]>>;
  /** Traces that the template refuses. */
  faults: string[];
}

export function tokenizeTraces(
  tokenizer: ChatTokenizer,
  traces: Trace[],
  { maxLength = Infinity, ...options }: ExampleOptions & { maxLength?: number } = {},
): Tokenized {
  const result: Tokenized = {
    examples: [],
    kept: [],
    dropped: [],
    escaped: [],
    flagged: {},
    faults: [],
  };
  for (const trace of traces) {
    try {
      const turns = turnsOf(tokenizer, trace);
      const examples = encodeTurns(tokenizer, trace, turns, options);
      const tokens = Math.max(...examples.map((example) => example.ids.length));
      if (tokens > maxLength) {
        result.dropped.push({ id: trace.id, tokens });
        continue;
      }
      result.examples.push(...examples);
      result.kept.push(trace.id);
      if (tokenizer.escape(trace) !== trace) result.escaped.push(trace.id);
      for (const caveat of caveatsOf(tokenizer, trace, turns)) {
        (result.flagged[caveat] ??= []).push(trace.id);
      }
    } catch (error) {
      result.faults.push(`trace ${trace.id}: ${messageOf(error)}; mend it or change the model`);
    }
  }
  return result;
}
