/** What the page and its worker say to each other. */
import type { Place, Progress } from "../../lib/app/types.d.ts";

export type Request = { place: Place } | { question: string };

export type Turn = "question" | "call" | "result" | "answer" | "problem";

export type Report =
  | { type: "progress"; progress: Progress }
  /** The model's words so far. */
  | { type: "draft"; text: string }
  | { type: "turn"; turn: Turn; text: string }
  /** Ends each request, and the worker's start. */
  | { type: "done"; hasModel: boolean; error?: string };
