import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { statesAnswer, whyNotReference } from "../../lib/eval/answers.ts";
import { traceRows } from "../../lib/eval/benchmarks/traces.ts";
import { gradeAnswer } from "../../lib/eval/grade.ts";
import { readTraces } from "../../lib/mod.ts";
import { builtInSpecs } from "../../lib/tools/project.ts";

Deno.test("an answer needs the reference's facts, and not its wording", () => {
  const cases = [
    ["Who found penicillin?", "Alexander Fleming, in 1928.", [
      "It was Fleming.",
      "Sir Alexander Fleming",
    ], ["Ian Fleming.", "In 1928."]],
    ["Who designed it?", "The Danish architect Jørn Utzon.", ["It was Utzon."], [
      "A Danish architect.",
    ]],
    ["What is each share?", "Each owes 29.50 euros.", ["29.5"], ["29", "129.5"]],
    ["What is 10 / 3?", "About 3.33.", ["3.333333"], ["3", "3.4"]],
    ["How many dwarfs are there?", "There are seven.", ["7 dwarfs"], ["17", "There are six."]],
    ["When is it due?", "It's due Monday 9 February 2026.", ["On February 9th."], [
      "9 March",
      "Monday",
    ]],
    ["Name the three orders.", "Doric, Ionic and Corinthian.", ["Ionic, Doric, Corinthian"], [
      "Doric.",
    ]],
    ["Is the site down?", "Yes, since 2 pm.", ["Yes.", "It went down at 2 pm."], [
      "No, since 2 pm.",
      "It is up.",
    ]],
    ["What is 3 minus 10?", "It's -7.", ["minus 7", "−7"], ["7", "3-7"]],
    ["Where is Perth?", "Australia.", ["In Australia's west."], ["Austria.", "Not Australia."]],
    ["What of order A1?", "It has shipped.", ["A1 shipped."], ["It hasn't shipped."]],
    ["What of order A2?", "It has not shipped.", ["It hasn't shipped yet."], ["It has shipped."]],
    ["Who led it first?", "Trygve Lie of Norway.", ["Trygve Lie"], ["Norway"]],
    ["Spell soverign.", "It's spelt s-o-v-e-r-e-i-g-n.", ["Sovereign"], ["It's spelt soverign."]],
    ["Spell coreografer.", "It's spelled choreographer.", ["Choreographer"], ["Choreografer"]],
    ["What do people throw?", "They throw tomatoes.", ["A tomato each."], ["They throw things."]],
  ];
  for (const [question, reference, rights, wrongs] of cases) {
    for (const answer of rights) {
      assert.equal(whyNotReference(answer, reference, question), undefined, answer);
    }
    for (const answer of wrongs) assert.ok(whyNotReference(answer, reference, question), answer);
  }
  assert.ok(statesAnswer("It has 8 legs.", "eight") && !statesAnswer("16,777,217", "16777216"));
});

Deno.test("each starter answer passes for its own trace, and hardly ever for another", async () => {
  const traces = await readTraces(packagePath("data/traces.jsonl"), builtInSpecs());
  const rows = traceRows(traces, "").filter((row) => row.reference);
  const judged = (answerOf) =>
    Promise.all(
      rows.map(async (row, at) => (await gradeAnswer(row, answerOf(at), row.steps))?.judgment),
    );
  const own = await judged((at) => rows[at].reference);
  assert.deepEqual(rows.filter((_, at) => own[at] && own[at] !== "correct"), []);
  assert.ok(own.filter(Boolean).length > 0.99 * rows.length);
  // All `not_found` traces have one right answer, so theirs is lent to none.
  const lent = ({ category, reference }) => category === "not_found" ? "Tomorrow." : reference;
  const others = await judged((at) => lent(rows[(at + 101) % rows.length]));
  assert.ok(others.filter((judgment) => judgment === "correct").length < 0.01 * rows.length);
});
