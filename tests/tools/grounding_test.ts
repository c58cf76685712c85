import assert from "node:assert/strict";
import { groundingLines, groundingOf } from "../../lib/tools/grounding.ts";
import { inDigits } from "../../lib/tools/number_words.ts";
import { admitsNotFinding } from "../../lib/tools/support.ts";
import { linesView } from "../../lib/traces/view.ts";
import { calls, result, says, user } from "../helpers.ts";

const PIER =
  "Skarn is small. Its pier was opened by Queen Ysolde in 1872. Mr. Oduya runs eight ferries.";
const TARN = "Tarn's pier dates from 1901. Maren Holt took up photography there.";
const searching = (...snippets) => [
  calls("web_search", { query: "q" }),
  result(JSON.stringify({
    results: snippets.map((snippet, at) => ({
      title: `Page ${"AB"[at]}`,
      url: `${at}.md`,
      snippet,
    })),
  })),
];
const grounded = (answer, question = "Tell me about the pier.", steps = searching(TARN, PIER)) =>
  groundingOf([user(question), ...steps, says(answer)]);
const shown = (...args) => linesView(groundingLines(grounded(...args)));

Deno.test("an answer's sentence is quoted, with the answer's words marked", () => {
  assert.equal(
    shown("Queen Ysolde").text,
    "from      Page B (1.md)\n          Its pier was opened by «Queen Ysolde» in 1872.",
  );
  assert.match(shown("There are 8 [2].").text, /Mr\. Oduya runs «eight» ferries\.$/);
  assert.match(shown("Photography.").text, /Page A.*«photography»/s);
  assert.match(shown("Tarn.", "Is it Tarn or Lund?").text, /«Tarn»'s pier/);
  assert.match(shown("Yes.", "Does Oduya run ferries?").text, /Oduya runs eight ferries\.$/);
  assert.match(
    shown("十四天。", "退款要多久？", searching("你好。退款需要十四天。")).text,
    / 退款需要«十四天»。/,
  );
  const { quotes } = grounded("Skarn's dates from 1872, and Tarn's from 1901.", "Skarn's, Tarn's?");
  assert.deepEqual(quotes.map(({ url }) => url).sort(), ["0.md", "1.md"]);
});

Deno.test("an answer that no result supports is marked", () => {
  for (
    const [answer, why] of [
      ["King Ysolde", /no result has King/],
      ["Tomas Oduya runs them all.", /no result has Tomas/],
      ["photosynthesis", /no result has photosynthesis/],
      ["He runs nine ferries.", /no result has nine/],
      ["Maren Oduya", /no one result has all of Maren, Oduya/],
      ["It was opened by Ysolde in 1901.", /no one result/],
      ["I couldn't find it, but it was in 1850.", /no result has 1850/],
    ]
  ) assert.match(shown(answer).text, new RegExp(`^warning   Unsupported: .*${why.source}`));
  assert.match(grounded("Yes.", "Is Lund sunny?").unsupported, /no result bears on the question/);
  const failed = [calls("web_search", { query: "q" }), result("Error: 503")];
  for (const steps of [searching(), failed]) {
    assert.match(grounded("Yes.", "Open?", steps).unsupported, /found nothing/);
  }
});

Deno.test("there is nothing to show with no search, or for an answer that found nothing", () => {
  for (const answer of ["Nothing found.", "I couldn't find that.", "None of the results say."]) {
    assert.equal(grounded(answer), undefined, answer);
  }
  assert.equal(grounded("Paris.", "France's capital?", []), undefined);
});

Deno.test("a spelt number is read whole", () => {
  const why = (answer, passage) => grounded(answer, "What leave?", searching(passage)).unsupported;
  assert.equal(why("25 days", "Leave is twenty-five days."), undefined);
  assert.equal(why("1 year", "Leave is one year."), undefined);
  assert.equal(
    inDigits("a twenty-first and a twenty-month plan"),
    "a twenty-first and a 20-month plan",
  );
  assert.match(why("5 days", "Leave is twenty-five days."), /no result has 5/);
  assert.match(why("fifteen days", "Leave is 30 days."), /no result has fifteen/);
  assert.equal(
    inDigits("Two thousand three hundred and six often, between one hundred and two hundred"),
    "2306 often, between 100 and 200",
  );
});

Deno.test("saying what a thing lacks is not saying that nothing was found", () => {
  for (const answer of ["It doesn't include breakfast.", "Kiwis are unable to fly."]) {
    assert.ok(!admitsNotFinding(answer), answer);
  }
  for (
    const answer of [
      "The results do not include it.",
      "I'm unable to answer.",
      "The article, sadly, does not give it.",
      "It doesn't say.",
    ]
  ) {
    assert.ok(admitsNotFinding(answer), answer);
  }
});

Deno.test("earlier results are evidence, and earlier answers are not", () => {
  const earlier = [user("The pier?"), ...searching(PIER), says("It opened in 1850.")];
  const again = (answer) => groundingOf([...earlier, user("When?"), ...searching(), says(answer)]);
  assert.match(again("In 1850.").unsupported, /1850/);
  assert.match(again("In 1872.").quotes[0].sentence, /1872/);
});

Deno.test("a number or date that differs from a tool's is marked", () => {
  const sum = [calls("calculator", { expression: "36 / 5" }), result("7.2")];
  const cars = (answer) => grounded(answer, "36 people, five to a car?", sum)?.unsupported;
  for (const answer of ["7.2", "You need 8 cars for 36 people.", "About seven."]) {
    assert.equal(cars(answer), undefined, answer);
  }
  assert.equal(cars("You need 72 cars."), "Unsupported: it says 72, and the calculator gave 7.2.");
  assert.match(cars("You need 5 cars."), /it says 5/);

  const share = [calls("calculator", { expression: "30 / 120" }), result("0.25")];
  assert.equal(grounded("25%", "30 of 120?", share), undefined);
  assert.match(grounded("25 people", "30 of 120?", share).unsupported, /it says 25/);

  const lookUp = [
    calls("calendar", { add_days: 10 }),
    result("Thursday 24 June 2027, 10 days from today"),
  ];
  const day = (answer) => grounded(answer, "It is 14 June. In 10 days?", lookUp)?.unsupported;
  for (const answer of ["Thursday, June 24th, 2027.", "The holiday is in 10 days."]) {
    assert.equal(day(answer), undefined, answer);
  }
  for (const answer of ["Friday 24 June.", "24 July 2027.", "14 June."]) {
    assert.match(day(answer), /the calendar gave Thursday 24 June/, answer);
  }

  const both = [
    ...searching(PIER),
    calls("calculator", { expression: "2022 - 1872" }),
    result("150"),
  ];
  const age = (answer) => grounded(answer, "The pier's age in 2022?", both);
  assert.match(age("150 years, as it opened in 1872.").quotes[0].sentence, /1872/);
  assert.match(age("160 years.").unsupported, /gave 150/);
});

Deno.test("a passage stays text in a notebook", () => {
  const { markup } = shown("Ysolde", "Who?", searching("<img src=x> by Ysolde")).html;
  assert.match(markup, /&lt;img src=x&gt; by <mark>Ysolde<\/mark>/);
});

Deno.test("an answer from a passage on another subject is marked", () => {
  assert.match(
    grounded("Queen Ysolde", "Who opened the pier at Lund?").unsupported,
    /mentions Lund/,
  );
  assert.equal(grounded("Queen Ysolde", "Who opened the pier at Skarn?").unsupported, undefined);
});

const ROME = "Rome is a capital with two airports. Roberto Gualtieri has been mayor since 2021.";
const afterRome = (question, answer, steps = []) =>
  groundingOf([
    ...[user("Who is the mayor of Rome?"), ...searching(ROME), says("Roberto Gualtieri.")],
    ...[user(question), ...steps, says(answer)],
  ]);

Deno.test("a follow-up with no call is checked against the earlier results", () => {
  for (const question of ["Since when?", "When was he elected?", "When did Gualtieri start?"]) {
    assert.match(afterRome(question, "2021.").quotes[0].sentence, /mayor since 2021/, question);
  }
  for (const question of ["Since when?", "When was he elected?"]) {
    assert.equal(afterRome(question, "1987.").unsupported, "Unsupported: no result has 1987.");
  }
  assert.match(afterRome("Who came before him?", "Raggi.").unsupported, /no result has Raggi/);
});

Deno.test("small talk and answers from memory get neither a quote nor a mark", () => {
  for (
    const [question, answer] of [
      ["Thanks!", "Enjoy Rome!"],
      ["How is it going?", "Fine, thanks."],
      ["Who are you?", "I am Tooltutor."],
      ["What is the capital of France?", "Paris"],
      ["How many wings has a bird?", "Two."],
      ["Who wrote Emma, and when did she die?", "Jane Austen, in 1817."],
      ["Who came before him?", "The results don't say."],
    ]
  ) assert.equal(afterRome(question, answer), undefined, question);
});

Deno.test("the subject is that of the latest turn with names", () => {
  const TARTU = "Urmas Klaas is the mayor of Tartu.";
  for (const steps of [[], searching(ROME), searching(TARTU)]) {
    const { unsupported } = afterRome("Who is the mayor of Tartu?", "Roberto Gualtieri.", steps);
    assert.match(unsupported, /mentions Tartu/);
  }
  assert.match(afterRome("And Tartu?", "Gualtieri.", searching(ROME)).unsupported, /Tartu/);
  assert.equal(afterRome("And Tartu?", "Urmas Klaas.", searching(TARTU)).quotes[0].sentence, TARTU);
});

Deno.test("a new question is not held to an earlier turn's names, unless it points back", () => {
  const afterHamlet = (question) =>
    groundingOf([
      ...[user("Who wrote Hamlet?"), says("Shakespeare."), user(question)],
      ...[...searching("The pier is 300 metres long."), says("300 metres.")],
    ]);
  assert.equal(afterHamlet("How long is the pier?").quotes.length, 1);
  assert.match(afterHamlet("How long is it?").unsupported, /Hamlet/);
});

Deno.test("a minus sign that is lost or added is marked", () => {
  const why = (answer, passage) => grounded(answer, "How cold?", searching(passage)).unsupported;
  for (const low of ["-5", "−5", "minus five"]) {
    const passage = `The low was ${low} degrees.`;
    assert.equal(why("5 degrees", passage), "Unsupported: it says 5, and the result has -5.");
    for (const right of ["-5", "Minus 5", "5 below"]) assert.equal(why(right, passage), undefined);
  }
  assert.match(why("-5", "It was 5 degrees."), /it says -5/);
  for (const passage of ["It was 3-5 degrees.", "From -5 to 5.", "Take the A-5."]) {
    assert.equal(why("5", passage), undefined, passage);
  }
  const sum = [calls("calculator", { expression: "5 - 10" }), result("-5")];
  assert.match(grounded("It is 5.", "5 - 10?", sum).unsupported, /has -5/);
  assert.equal(grounded("5 - 10 = -5", "5 - 10?", sum), undefined);
});
