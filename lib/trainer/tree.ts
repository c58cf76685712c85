import { sum } from "d3-array";

/** A run of tokens that the same examples pass through. */
export interface Branch {
  /** The depths of its first token, and of the one after its last. */
  start: number;
  end: number;
  examples: number;
  /** Its line in a drawing, and that of the branch that it grows from. */
  row: number;
  parentRow: number;
}

/** The prefix tree that the worker makes of a step's examples. */
export function branchesOf(examples: number[][]): Branch[] {
  const branches: Branch[] = [];
  const forks = (members: number[][], start: number, parentRow: number) =>
    [...Map.groupBy(members.filter((ids) => ids.length > start), (ids) => ids[start]).values()]
      .map((members) => ({ members, start, parentRow })).reverse();
  const waiting = forks(examples, 0, 0);
  for (let row = 0; waiting.length;) {
    const { members, start, parentRow } = waiting.pop()!;
    const [first] = members;
    let end = start + 1;
    while (end < first.length && members.every((ids) => ids[end] === first[end])) end++;
    branches.push({ start, end, examples: members.length, row, parentRow });
    const children = forks(members, end, row);
    waiting.push(...children);
    if (!children.length) row++;
  }
  return branches;
}

/** The tokens of a step, less those that its examples repeat. */
export function treeSize(examples: number[][]): number {
  return sum(branchesOf(examples), ({ start, end }) => end - start);
}
