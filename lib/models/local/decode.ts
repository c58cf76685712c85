import type { ChatTokenizer } from "../../tokenize/tokenizer.ts";
import type { Message, ToolSpec } from "../../traces/trace.ts";
import type { ChatOptions, Reply } from "../model.ts";
import { beforeStop, settledText } from "../stop.ts";
import { Constraint } from "./constraint.ts";
import type { Drafter } from "./drafter.ts";
import { callGrammar, jsonGrammar } from "./grammar.ts";
import { CANDIDATES, type Likeliest } from "./logits.ts";

export interface DecodeRequest extends Pick<ChatOptions, "constrain" | "schema"> {
  prompt: number[];
  /** "call" forces a call's opener, such as `<tool_call>`. "answer" bans its first token. */
  opening?: "call" | "answer";
  /** The tool that a forced call must name. */
  tool?: string;
  /** Some call formats need the tools' schemas to parse a call. */
  tools?: ToolSpec[];
  /** The conversation in the prompt, whose spans `constrain` may favour. */
  messages?: Message[];
}

export interface DecodeOptions {
  maxNewTokens: number;
  /** Ends a row early, given its text so far. */
  stopWhen?: (text: string) => boolean;
  /** Ends a row before the first of these, which is left out of its text. */
  stop?: string[];
  onText?: (text: string) => void;
  signal?: AbortSignal;
}

/** Adds a token to a reply's `ids`, and says why the reply ends there, if it does. */
function appendToken(
  tokenizer: ChatTokenizer,
  ids: number[],
  token: number,
  { maxNewTokens, stopWhen, stop = [], onText }: DecodeOptions,
): Reply["finish"] | undefined {
  if (tokenizer.endsReply(token)) return "end";
  ids.push(token);
  // Decodes the whole reply each time, since one token may be only part of a character.
  const text = tokenizer.decode(ids);
  if (!text.endsWith("\uFFFD")) onText?.(settledText(text, stop));
  if (stopWhen?.(text) || beforeStop(text, stop) !== undefined) return "stop";
  return ids.length >= maxNewTokens ? "length" : undefined;
}

function replyFrom(
  tokenizer: ChatTokenizer,
  { prompt, tools = [] }: DecodeRequest,
  ids: number[],
  finish: Reply["finish"],
  stop: string[] = [],
): Reply {
  const whole = tokenizer.decode(ids);
  const text = beforeStop(whole, stop) ?? whole;
  const usage = { inputTokens: prompt.length, outputTokens: ids.length };
  return { ...tokenizer.format.parse(text, tools), text, finish, usage };
}

/** `written`, then as much of `draft` as would not end the reply. */
function withDraft(
  tokenizer: ChatTokenizer,
  written: number[],
  draft: number[],
  options: DecodeOptions,
): number[] {
  const [ids, unseen] = [[...written], { ...options, onText: undefined }];
  const end = draft.findIndex((token) => appendToken(tokenizer, ids, token, unseen));
  return end < 0 ? ids : ids.slice(0, written.length + end);
}

function constraintFor(
  tokenizer: ChatTokenizer,
  { opening, tools = [], messages = [], constrain = "none", schema }: DecodeRequest,
  written: number[],
): Constraint | undefined {
  const grammar = schema && opening !== "call"
    ? jsonGrammar(schema)
    : constrain !== "none" && callGrammar(tokenizer.format, tools);
  const source = constrain === "spans" ? messages.map(({ content }) => content).join("\n") : "";
  return grammar ? new Constraint(tokenizer, grammar, written, source) : undefined;
}

/** Greedy decoding. The engine gives the likeliest tokens, and every choice is made here. */
export async function decode(
  likeliest: Likeliest,
  tokenizer: ChatTokenizer,
  request: DecodeRequest,
  options: DecodeOptions,
  drafter?: Drafter,
): Promise<Reply> {
  const { prompt, opening, tool, tools = [], schema } = request;
  const startOfCall = tool ? tokenizer.startOfCall(tool) : tokenizer.opener;
  let written = opening === "call" ? [...startOfCall] : [];
  const calls = tools.map((tool) => tokenizer.startOfCall(tool.function.name));
  const constraint = constraintFor(tokenizer, request, written);
  const ask = async (ids: number[], count: number, draft?: number[]) => {
    const candidates = await likeliest([...prompt, ...ids], count, draft);
    options.signal?.throwIfAborted();
    const bansCall = !ids.length && opening === "answer" && !schema;
    return candidates.filter(([token]) => !bansCall || token !== tokenizer.opener[0]);
  };
  let drafted: number[] = [];
  for (;;) {
    if (drafter && written.some((id, at) => id !== drafted[at])) {
      const draft = drafter.draft([...prompt, ...written], calls);
      drafted = withDraft(tokenizer, written, draft, options);
    }
    const candidates = await ask(written, CANDIDATES, drafted.slice(written.length));
    written = await constraint?.extend(written, candidates, (count) => ask(written, count)) ??
      [...written, candidates[0][0]];
    const onText = constraint?.isTentative ? undefined : options.onText;
    const finish = appendToken(tokenizer, written, written.pop()!, { ...options, onText });
    if (!finish) continue;
    drafter?.remember(finish === "end" ? [...written, tokenizer.endToken.id] : written);
    const reply = replyFrom(tokenizer, request, written, finish, options.stop);
    return constraint?.steered ? { ...reply, steered: true } : reply;
  }
}
