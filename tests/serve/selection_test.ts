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

Deno.test("a wrapped sentence is routed whole, and a list a line at a time", async () => {
  const routed = [];
  const annotator = writingModel(({ content }, _, [instructions]) => {
    if (instructions.content.startsWith("Copy")) {
      return content.replace("makes", "makes [Calculator(12 * 35)]");
    }
    routed.push(content);
    return content.includes("makes") ? "Calculator" : "None";
  });
  await using server = await served(() => "", { annotator });
  const annotate = (text) => server.post("/tooltutor/annotate", { text });
  const text = "12 boxes of 35,\r\nwhich makes\n420 screws.\n2 lists\n\nBuy\n- nails\n1. glue";
  const answer = await annotate(text);
  assert.equal(answer.text, text.replace("makes", "makes [Calculator(12 * 35) -> 420]"));
  assert.deepEqual(routed.splice(0), [
    "12 boxes of 35,  which makes 420 screws.",
    "2 lists",
    "Buy",
    "- nails",
    "1. glue",
  ]);
  await annotate(`${"row ".repeat(150)}\n`.repeat(2));
  assert.equal(routed.length, 2);
});
