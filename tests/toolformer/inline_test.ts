import assert from "node:assert/strict";
import { randomInt, randomLcg } from "d3-random";
import { parseInline, splice, wordEnds } from "../../lib/toolformer/inline.ts";

Deno.test("brackets and quotes inside an input belong to it", () => {
  const inputs = [
    "(1 + 2) * (3 + 4)",
    'Who wrote "Loop (1)]"?',
    "a[f(1)] + b",
    "Who's there",
    'a 5" nail',
    "x -> y",
    'the text "[QA(x)]"',
    "",
  ];
  for (const input of inputs) {
    assert.deepEqual(parseInline(`So [QA(${input})] it [Next(1) -> 2] is [sic].`), {
      text: "So it is [sic].",
      calls: [
        { name: "QA", input, at: 2, result: undefined },
        { name: "Next", input: "1", at: 5, result: "2" },
      ],
      unclosed: [],
    });
  }
});

Deno.test("an unclosed call is named, and swallows neither the next call nor the next line", () => {
  const { text, calls, unclosed } = parseInline("A [F(1 + 2 b [G(3)] c [H(4)\nd");
  assert.deepEqual(unclosed, ["[F(1 + 2 b", "[H(4)"]);
  assert.deepEqual([text, calls.map((call) => call.input)], ["A c\nd", ["3"]]);
  assert.equal(parseInline("[F(".repeat(3000)).unclosed.length, 3000);
});

Deno.test("splicing changes no text, whatever a result holds", () => {
  const draw = randomInt.source(randomLcg(1));
  const pick = (items) => items[draw(items.length)()];
  const words = (parts) => Array.from({ length: draw(1, 9)() }, () => pick(parts)).join("");
  for (let round = 0; round < 300; round++) {
    const text = "a" + words([" b", "  é", ")", "]", '"', "\t😀", " ->"]);
    const calls = wordEnds(text).filter(() => draw(2)()).map((at) => {
      const result = words(["1", "]", ")]", "[F(x)]", "\n", '"', "->"]);
      return { name: "F", input: pick(["", "(1)", '"q"']), at, result };
    });
    const parsed = parseInline(splice(text, calls.toReversed()));
    assert.equal(parsed.text, text);
    assert.deepEqual(parsed.calls.map((c) => [c.at, c.input]), calls.map((c) => [c.at, c.input]));
  }
});
