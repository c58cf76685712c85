/** A model's own scored episodes for one question, and what they can teach. */
import { z } from "zod";
import { digest } from "../base/digest.ts";
import type { AssistantTurn, Pair, RejectedTurn } from "../traces/pair.ts";
import { readRows } from "../traces/read_rows.ts";
import { callsOf, isLearned, type Message, traceSchema } from "../traces/trace.ts";

const { id, messages, tools, metadata } = traceSchema.shape;

const attemptSchema = z.object({
  /** The assistant's turns and the tools' results. */
  turns: messages,
  verdict: z.string(),
  why: z.string().optional(),
  /** These describe the last turn, as they do a pair's rejected reply. */
  verbatim: z.boolean().optional(),
  cut_off: z.boolean().optional(),
});

const groupSchema = z.object({
  id,
  prompt: messages.min(1),
  tools,
  /** How the trace itself goes on from the prompt. */
  reference: messages.min(1),
  attempts: z.array(attemptSchema).min(1),
  metadata,
});

export type Attempt = z.output<typeof attemptSchema>;
/** One question's attempts. */
export type AttemptGroup = z.output<typeof groupSchema>;

export const MISTAKE_KINDS = [
  "needless_call",
  "missed_call",
  "wrong_tool",
  "malformed_call",
  "wrong_arguments",
  "wrong_answer",
] as const;
export type MistakeKind = typeof MISTAKE_KINDS[number];

export function readAttempts(path: string): Promise<AttemptGroup[]> {
  return readRows(path, (raw, log) => {
    const { data, error } = groupSchema.safeParse(raw);
    return data ?? log.fault(
      `its ${error.issues[0].path.join(".")} is not valid; write the file again with ` +
        "`tt generate --mode attempts`",
    );
  });
}

export const isDone = ({ verdict }: Attempt): boolean => verdict === "done";

/** The episodes to imitate: the model's own done ones, or the trace's where it has none. */
export function rightEpisodes({ attempts, reference }: AttemptGroup): Message[][] {
  const own = attempts.filter(isDone).map(({ turns }) => turns);
  return own.length ? own : [reference];
}

function mistakeOf(chosen: Message, rejected: RejectedTurn, verdict: string): MistakeKind {
  const [[wanted], [given]] = [callsOf(chosen), callsOf(rejected)];
  if (!given && !rejected.verbatim) return wanted ? "missed_call" : "wrong_answer";
  if (!wanted) return "needless_call";
  if (!given || verdict === "malformed") return "malformed_call";
  return given.function.name === wanted.function.name ? "wrong_arguments" : "wrong_tool";
}

/** Call ids are left out, as they differ between equal replies. */
const wordsOf = (turn?: Message) => digest([turn?.content, callsOf(turn).map((c) => c.function)]);

function pairAtFork(group: AttemptGroup, right: Message[], failed: Attempt): Pair | undefined {
  const { turns, verdict, why, verbatim, cut_off } = failed;
  const fork = turns.findIndex((turn, at) => wordsOf(turn) !== wordsOf(right[at]));
  if (!isLearned(right[fork]) || !isLearned(turns[fork])) return;
  const isLast = fork === turns.length - 1;
  // Its calls were right, though worded otherwise, so they must not take the blame.
  if (verdict === "wrong_answer" && !isLast) return;
  const chosen = right[fork] as AssistantTurn;
  const rejected = { ...turns[fork] as AssistantTurn, ...isLast && { verbatim, cut_off } };
  return {
    id: group.id,
    prompt: [...group.prompt, ...right.slice(0, fork)],
    chosen,
    rejected,
    tools: group.tools,
    metadata: { ...group.metadata, mistake: mistakeOf(chosen, rejected, verdict), detail: why },
  };
}

/**
 * Sets each failed attempt against a right episode, at the first turn where they differ. Later turns
 * are not blamed: faithfully reporting a wrong call's result is no second mistake.
 */
export function pairsOf(group: AttemptGroup): Pair[] {
  const right = [...rightEpisodes(group), group.reference];
  return group.attempts.filter((attempt) => !isDone(attempt)).flatMap((failed) =>
    right.map((episode) => pairAtFork(group, episode, failed)).find(Boolean) ?? []
  );
}
