import { count } from "../display/format.ts";
import { table } from "../display/table.ts";
import { prose, stack, type View } from "../display/view.ts";
import { MISTAKE_KINDS, type MistakeKind } from "./mistakes.ts";
import { Generation, type GenerationSummary, removalsView } from "./summary.ts";

/** `traces` counts the pairs too, and `rejected` leaves out the rows that the student got right. */
export interface PairSummary extends GenerationSummary {
  student: string;
  pairs: number;
  /** Rows in which the student made no mistake. */
  right: number;
  mistakes: Record<MistakeKind, number>;
}

/** The mistakes that a run found, and what it spent. */
export class PairGeneration extends Generation {
  constructor(override readonly summary: PairSummary) {
    super(summary);
  }

  override view(): View {
    const { output, student, pairs, added, right, mistakes, rejected } = this.summary;
    const earlier = pairs > added ? `, ${count(added)} of them new` : "";
    return stack([
      prose([
        `${output} has ${count(pairs)} pairs${earlier}. The student, ${student}, got ` +
        `${count(right)} of ${count(right + pairs)} rows right.`,
        ...this.accountLines(),
      ]),
      table(MISTAKE_KINDS.map((mistake) => ({ mistake, pairs: mistakes[mistake] }))),
      ...rejected.length ? [removalsView(rejected)] : [],
    ]);
  }
}
