import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { statesAnswer, whyNotReference } from "../../lib/eval/answers.ts";
import { traceRows } from "../../lib/eval/benchmarks/traces.ts";
import { ASK } from "../../lib/data/decisions.ts";
import { kindOfProse } from "../../lib/eval/decision.ts";
import { expectsNothingFound, gradeAnswer } from "../../lib/eval/grade.ts";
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

Deno.test("a short answer may be spelt another way, but a letter or a number must be whole", async () => {
  const cases = [
    ["0", ["It has no moons.", "None.", "Zero", "I found no open tickets."], [
      "I have no idea.",
      "I found no results.",
    ]],
    ["No", ["No, I found no record of it.", "The answer is no."], [
      "I have no information on that.",
      "Yes, no doubt.",
    ]],
    ["Vitamin A", ["It is vitamin a that helps."], ["Vitamin C"]],
    ["Gate A", ["Gate A is open."], ["Go to Gate B."]],
    ["A", ["The answer is A.", "A is right.", "(a)"], ["It is a B.", "A good guess is B."]],
    ["A17", ["Seat A17."], ["Seat B17."]],
    ["A Tale of a Tub", ["Tale of the Tub"], ["A tale."]],
    ["20", ["Twenty."], ["twenty-five"]],
    ["25", ["twenty-five"], ["twenty"]],
    ["2", ["Two [1].", "2. That is all.", "It is [2]."], [
      "two hundred",
      "There are 5 [2].",
      "1. Mars\n2. Venus",
    ]],
    ["1", ["1. The Moon."], ["There are 5 [1]."]],
    ["2, 3", ["[2, 3]", "The primes are [2, 3]."], ["It is 5 [2, 3]."]],
    ["[1, 2, 3]", ["It returns [1, 2, 3]."], ["It returns [1, 2]."]],
    ["5 thousand", ["About five thousand."], ["Five."]],
    ["09:30", ["It opens at 9:30."], ["19:30", "9:03"]],
    ["2024-03-15", ["15 March 2024", "March 15th, 2024", "The 15th of March, 2024"], [
      "15 May 2024",
      "15 March 2023",
    ]],
    ["March 15, 2024", ["15 March 2024", "2024-03-15"], ["2024-03-16"]],
    ["U.S.", ["It is in the US.", "The U.S."], ["The UK."]],
    ["J.K. Rowling", ["J. K. Rowling", "JK Rowling"], ["J. Smith"]],
  ];
  for (const [gold, rights, wrongs] of cases) {
    for (const answer of [...rights, ...wrongs]) {
      const { judgment } = await gradeAnswer(
        { context: [{ role: "user", content: "What is it?" }], gold },
        answer,
        [],
      );
      assert.equal(judgment === "correct", rights.includes(answer), `${gold}: ${answer}`);
    }
  }
});

Deno.test("what a price leaves out, a citation and a list's numbers change no grade", async () => {
  const call = { function: { name: "room", arguments: {} } };
  const steps = [{ call, result: '{"price": 120, "breakfast": false}', round: 0 }];
  const context = [{ role: "user", content: "How much is the double?" }];
  const answers = {
    "It is 120 euros, without breakfast.": "correct",
    "It is 120 euros, which doesn't include breakfast.": "correct",
    "The double is 120 euros [1].": "correct",
    "1. Price: 120 euros": "correct",
    "1. Price: 120 euros\n2. Breakfast: no": "correct",
    "1. Price: 120 euros\n2. Breakfast: 15 euros": "incorrect",
    "It is 999 euros and does not include breakfast.": "incorrect",
    "I couldn't find that room.": "not_attempted",
  };
  for (
    const reference of [
      "The double is 120 euros.",
      "The double [1] is 120 euros.",
      "The double is 120 euros and does not include breakfast.",
    ]
  ) {
    for (const [answer, judgment] of Object.entries(answers)) {
      const grade = await gradeAnswer({ context, tools: [], steps, reference }, answer, steps);
      assert.equal(grade.judgment, judgment, `${reference} ${answer}`);
    }
  }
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
  const followUp = rows.find((row) => !row.steps?.length && expectsNothingFound(row));
  assert.equal((await gradeAnswer(followUp, "The results don't say.", [])).judgment, "correct");
  // Many traces rightly end in the same "I couldn't find that", so that is lent to none.
  const lent = (row) => expectsNothingFound(row) ? "Tomorrow." : row.reference;
  const others = await judged((at) => lent(rows[(at + 101) % rows.length]));
  assert.ok(others.filter((judgment) => judgment === "correct").length < 0.01 * rows.length);
});

Deno.test("asking how much is no closing offer", () => {
  assert.equal(kindOfProse("Certainly. How much would you like to borrow?"), ASK);
  for (const offer of ["Hello. How can I help?", "Done. How else can I help?"]) {
    assert.notEqual(kindOfProse(offer), ASK);
  }
});

Deno.test("a plural is the same word, unless it is another name", () => {
  for (
    const [one, many] of [["Thursday", "Thursdays"], ["tomato", "Tomatoes"], ["ferry", "ferries"]]
  ) assert.ok(statesAnswer(`${many}.`, one) && statesAnswer(`${one}.`, many), one);
  for (const [answer, gold] of [["Williams", "William"], ["It is", "I"], ["planes", "plan"]]) {
    assert.ok(!statesAnswer(answer, gold), answer);
  }
});

Deno.test("3.1 is the amount 3.10, but not the version", async () => {
  const judged = async (content, gold, answer) =>
    (await gradeAnswer({ context: [{ role: "user", content }], gold }, answer, [])).judgment;
  assert.equal(await judged("Which Python version?", "3.10", "3.1"), "incorrect");
  assert.equal(await judged("What do I need?", "version 3.1", "Version 3.10."), "incorrect");
  assert.equal(await judged("Which Python version?", "3.10", "Python 3.10."), "correct");
  assert.equal(await judged("What does the pro version cost?", "3.10", "$3.1"), "correct");
  assert.equal(await judged("How much?", "$3.10", "3.1"), "correct");
});
