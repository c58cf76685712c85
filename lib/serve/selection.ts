/** Toolformer calls for text that was selected in a browser. */
import { existsSync } from "node:fs";
import { z } from "zod";
import type { Project } from "../config/project.ts";
import type { Model } from "../models/model.ts";
import { annotate, MAX_TEXT_LENGTH } from "../toolformer/annotate.ts";
import { type InlineCall, interleave, splice, writeCall } from "../toolformer/inline.ts";
import { MAX_PIECE_LENGTH } from "../toolformer/proposals.ts";
import { failed, loadTasks } from "../toolformer/task.ts";
import { type Grounding, groundingIn } from "../tools/grounding.ts";
import { sentencesOf } from "../tools/words.ts";

/** A line break in mid-sentence: not after a full stop, nor before a blank line or a list's item. */
const WRAP = /(?<=[^\s.!?])[ \t]*\r?\n(?![ \t]*(?:[\r\n]|(?:[-*•|]|#+|\d\d?[.)])\s))/g;

/** Sentences with spaces for their line breaks, one a character, so that no offset moves. */
function unwrappedSentences(text: string): string[] {
  let end = 0;
  return sentencesOf(text.replace(WRAP, (gap) => " ".repeat(gap.length))).flatMap((sentence) => {
    const lines = text.slice(end, end += sentence.length);
    // So long a run of lines is more likely a list or a table than a sentence.
    return sentence.trim().length > MAX_PIECE_LENGTH ? sentencesOf(lines) : [sentence];
  });
}

/** The router picks one task for each piece of text, so a selection is split into sentences. */
function piecesOf(text: string): { text: string; at: number }[] {
  let end = 0;
  return unwrappedSentences(text).map((sentence) => {
    end += sentence.length;
    return { text: sentence.trim(), at: end - sentence.trimStart().length };
  }).filter((piece) => piece.text);
}

export const selectionSchema = z.object({
  text: z.string()
    .max(MAX_TEXT_LENGTH, { error: `over ${MAX_TEXT_LENGTH} characters; select less`, abort: true })
    .regex(/\S/, "empty; select a sentence")
    .refine(
      (text) => piecesOf(text).every((sentence) => sentence.text.length <= MAX_PIECE_LENGTH),
      `a sentence is over ${MAX_PIECE_LENGTH} characters; select less`,
    ),
});

/** The words after a search stand for its answer. Its result is a passage, then its address. */
function groundingAfter(sentence: string, call: InlineCall): Grounding | undefined {
  const [before, after] = [sentence.slice(0, call.at), sentence.slice(call.at).trim()];
  if (call.name !== "Search" || failed(call) || !/[\p{L}\d]/u.test(after)) return undefined;
  const [, snippet = call.result!, url = ""] = call.result!.match(/^(.*) \((.*)\)$/s) ?? [];
  return groundingIn(before, [{ title: "", url, snippet }], after);
}

export async function annotateSelection(
  model: Model,
  text: string,
  project: Project,
  signal: AbortSignal,
): Promise<object> {
  const own = project.path("tasks");
  const tasks = await loadTasks(existsSync(own) ? own : undefined);
  const sentences = piecesOf(text);
  const lines = sentences.map((sentence) => sentence.text).join("\n");
  const { pieces } = await annotate(model, lines, { tasks, project, signal });
  const calls = pieces.flatMap((piece, n) =>
    piece.calls.map((call) => ({ ...call, at: sentences[n].at + call.at }))
  );
  return {
    text: splice(text, calls),
    parts: interleave(text, calls).flatMap((part) =>
      typeof part === "string"
        ? [{ text: part }]
        : [{ text: " " }, { text: writeCall(part), call: part }]
    ),
    groundings: pieces.flatMap(({ calls }, n) =>
      calls.flatMap((call) => groundingAfter(sentences[n].text, call) ?? [])
    ),
    problems: pieces.flatMap((piece) => piece.problems),
  };
}
