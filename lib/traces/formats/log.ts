import { changesIn } from "../changed_values.ts";
import { someOf } from "../row.ts";

/** The faults and notes of one row. A row with a fault is left out; one with only notes is kept. */
export class RowLog {
  readonly faults: string[] = [];
  /** Each note, with its details for this row. */
  readonly notes = new Map<string, Set<string>>();

  fault(text: string): undefined {
    this.faults.push(text);
  }

  note(text: string, detail?: string): void {
    if (!this.notes.has(text)) this.notes.set(text, new Set());
    if (detail) this.notes.get(text)!.add(detail);
  }

  noteChanges(callArguments: unknown): void {
    const changes = [...new Set(changesIn(callArguments))];
    if (changes.length) this.note("JavaScript reads an argument differently", someOf(changes, 3));
  }
}
