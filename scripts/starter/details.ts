/** Questions on the fine detail of real subjects. details.txt has them under a `# Subject` each. */
import { topicsIn } from "./placeholders.ts";
import { queryFor, type Row, searching, user } from "./turns.ts";

/** Each ends at its search, since no page of the corpus has the true answer. */
export function detailTraces(): Row[] {
  return topicsIn("details.txt").flatMap(({ name, lines }) =>
    lines.map((question, at) => ({
      id: `details-${name}-${at + 1}`,
      messages: [user(question), searching(queryFor(question))],
      metadata: { topic: `details/${name}`, skill: "details", kind: "obscure" },
    }))
  );
}
