import { TooltutorError } from "../base/errors.ts";
import { interruptible } from "../display/interrupt.ts";
import { type View, Viewable } from "../display/view.ts";
import { LocalModel } from "../models/local/local.ts";
import type { Model } from "../models/model.ts";
import { type InlineCall, parseInline, splice, writeCall } from "./inline.ts";
import {
  copyWithCalls,
  finishCalls,
  MAX_PIECE_LENGTH,
  openings,
  type Proposed,
} from "./proposals.ts";
import { route } from "./router.ts";
import { failed, loadTasks, runInline, type RunOptions, type Task } from "./task.ts";
import { annotatedView } from "./view.ts";

export const ANNOTATOR = "hf:HuggingFaceTB/SmolLM2-360M-Instruct";
export const MAX_TEXT_LENGTH = 20_000;
/** A local model gets a call at the likeliest place, and at any other with a chance above this. */
const FURTHER_CALL_CHANCE = 0.5;

export interface AnnotateOptions extends RunOptions {
  /** The built-in ones by default. */
  tasks?: Task[];
}

/** What became of one line of the text. */
export interface Piece extends Proposed {
  text: string;
  /** The router's choice. */
  task: string | null;
}

/** A text with its calls run and spliced in. */
export class Annotation extends Viewable {
  readonly text: string;

  constructor(readonly pieces: Piece[]) {
    super();
    this.text = pieces.map((piece) => splice(piece.text, piece.calls)).join("\n");
  }

  view(): View {
    return annotatedView(this.pieces);
  }
}

/** The lines of a text, each of which is routed alone. */
export function piecesOf(text: string): string[] {
  if (!text.trim()) throw new TooltutorError("The text is empty. Give a sentence to annotate.");
  if (text.length > MAX_TEXT_LENGTH) {
    throw new TooltutorError(
      `The text is over the limit of ${MAX_TEXT_LENGTH} characters. Split it.`,
    );
  }
  const lines = text.split(/\r\n?|\n/);
  const long = lines.findIndex((line) => line.length > MAX_PIECE_LENGTH);
  if (long < 0) return lines;
  throw new TooltutorError(
    `Line ${long + 1} has ${lines[long].length} characters, over the limit of ` +
      `${MAX_PIECE_LENGTH}. Break it between sentences.`,
  );
}

/**
 * A hosted model copies the text and adds calls. For a local model that would take a pass for each
 * token, so the places are scored and it writes only each call's input.
 */
async function propose(model: Model, task: Task, text: string, signal: AbortSignal) {
  if (!(model instanceof LocalModel)) return copyWithCalls(model, task, text, signal);
  const places = (await openings(model, task, text))
    .filter(({ chance }, rank) => rank === 0 || chance > FURTHER_CALL_CHANCE);
  return finishCalls(model, task, text, places, signal);
}

/** A text may be annotated a second time, and a model copies the calls that it finds there. */
function withoutRepeats({ calls, problems }: Proposed, text: string): Proposed {
  const written = ({ name, input }: InlineCall) => writeCall({ name, input });
  const held = parseInline(text).calls.map(written);
  const repeats = calls.filter((call) => held.includes(written(call)));
  const why = (call: InlineCall) => `${written(call)} is in the text already, so it was not run.`;
  return {
    calls: calls.filter((call) => !repeats.includes(call)),
    problems: [...problems, ...repeats.map(why)],
  };
}

function leftOut({ name, input, result }: InlineCall): string {
  return `${writeCall({ name, input })} failed, so it was left out. ${result}`;
}

/** Few-shot Toolformer: routes each line to a task, has calls written into it, and runs them. */
export async function annotate(
  model: Model,
  text: string,
  options: AnnotateOptions = {},
): Promise<Annotation> {
  const lines = piecesOf(text);
  const { tasks = await loadTasks(), ...rest } = options;
  return await interruptible(async (signal) => {
    const pieces: Piece[] = [];
    for (const text of lines) {
      signal.throwIfAborted();
      const { task, problem } = await route(model, text, tasks, { signal });
      const proposed = task
        ? withoutRepeats(await propose(model, task, text, signal), text)
        : { calls: [], problems: problem ? [problem] : [] };
      const calls: InlineCall[] = await Promise.all(
        proposed.calls.map((call) => runInline(call, tasks, { ...rest, model, signal })),
      );
      const problems = [...proposed.problems, ...calls.filter(failed).map(leftOut)];
      pieces.push({ text, task: task?.name ?? null, calls, problems });
    }
    return new Annotation(pieces);
  }, options.signal);
}
