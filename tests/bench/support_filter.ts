/** How often the filter for unsupported answers is right: `deno task bench:support`. */
import { whyUnsupported } from "../../lib/tools/support.ts";
import { sharedPath } from "../helpers.ts";

const { data } = JSON.parse(Deno.readTextFileSync(sharedPath("xquad/xquad.en.json")));
const rows = data.flatMap(({ paragraphs }) =>
  paragraphs.flatMap(({ context, qas }, at) =>
    qas.map(({ question, answers: [{ text }] }) => ({
      question,
      text,
      context,
      neighbour: paragraphs[(at + 1) % paragraphs.length].context,
    }))
  )
);
const removed = (some, passage) =>
  some.filter((row) => whyUnsupported(row.question, row[passage], row.text)).length;
const absent = rows.filter(({ neighbour, text }) => !neighbour.includes(text));
console.log(`With its own passage, ${removed(rows, "context")} of ${rows.length} are removed.`);
console.log(`With the article's next, ${removed(absent, "neighbour")} of ${absent.length} are.`);
