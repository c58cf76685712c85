/** replies.json: what the base and tuned models said to the test prompts, on a remote machine. */
import { z } from "zod";

const tokens = z.array(z.int().nonnegative());
const repliesOfModel = z.array(z.object({
  /** The log-probability of the opener, the tokens with which every call begins. */
  opener_score: z.number(),
  /** The greedy reply: unconstrained, forced to begin with the opener, and forbidden to. */
  free: tokens,
  opened: tokens,
  barred: tokens,
}));
export const repliesSchema = z.object({
  format: z.literal(1),
  /** A digest of each prompt, and the length limit, to tell which requests these replies answer. */
  label: z.object({ prompts: z.array(z.string()), max_new_tokens: z.int() }),
  base: repliesOfModel,
  tuned: repliesOfModel,
}).refine(({ label, base, tuned }) =>
  [base, tuned].every((r) => r.length === label.prompts.length)
);
export type Replies = z.output<typeof repliesSchema>;
