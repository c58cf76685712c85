import assert from "node:assert/strict";
import { served, writingModel } from "./served.ts";

Deno.test("a selection is routed a sentence at a time, and keeps every character", async () => {
  const annotator = writingModel(({ content }, _, [instructions]) => {
    if (instructions.content.startsWith("Copy")) {
      return "So [Calculator(1 / 0)] 2 [Calculator(1 + 1)]";
    }
    return content === "So 2" ? "Calculator" : "None";
  });
  await using server = await served(() => "", { annotator });
  const annotate = (text) => server.post("/tooltutor/annotate", { text });
  const lead = `\t${"A long paragraph of 😀 talk.  ".repeat(40)}\r\n\n  `;
  const { text, parts, problems } = await annotate(`${lead}So 2\n`);
  assert.equal(text, `${lead}So 2 [Calculator(1 + 1) -> 2]\n`);
  assert.match(problems.join(), /^\[Calculator\(1 \/ 0\)\] failed.*Division by zero/);
  assert.equal(parts.map((part) => part.text).join(""), text);
  assert.deepEqual(parts.flatMap(({ call }) => call?.at ?? []), [lead.length + 4]);

  const refused = [[" \n", /empty/], ["A. ".repeat(7000), /over 20000/], [
    "a".repeat(1001),
    /over 1000/,
  ]];
  for (const [text, expected] of refused) {
    const { status, error } = await annotate(text);
    assert.equal(status, 400);
    assert.match(error.message, expected);
  }
});
