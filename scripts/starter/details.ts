/** Questions on the fine detail of real subjects. details.txt has them under a `# Subject` each. */
import { readFileSync } from "node:fs";
import { calling } from "../../lib/data/made/maker.ts";
import { SEARCH_TOOL } from "../../lib/tools/web_search.ts";
import { type Row, user } from "./turns.ts";

/** Each ends at its search, since no page of the corpus has the true answer. */
export function detailTraces(): Row[] {
  const subjects = readFileSync(new URL("details.txt", import.meta.url), "utf8").split(/^# /m);
  return subjects.flatMap((subject) => {
    const [title, ...questions] = subject.trim().split("\n");
    const name = title.toLowerCase().replaceAll(" ", "-");
    return questions.map((question, at) => ({
      id: `details-${name}-${at + 1}`,
      messages: [
        user(question),
        calling({ name: SEARCH_TOOL, arguments: { query: question.replace(/\?$/, "") } }),
      ],
      metadata: { topic: `details/${name}`, skill: "details", kind: "obscure" },
    }));
  });
}
