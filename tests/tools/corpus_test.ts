import assert from "node:assert/strict";
import { rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadPrompts } from "../../lib/agents/prompts.ts";
import { readText, unreadable, writeText } from "../../lib/base/files.ts";
import { parseConfig } from "../../lib/config/parse.ts";
import { localSearch, serve } from "../../lib/mod.ts";
import { passagesOf } from "../../lib/tools/passages.ts";
import { whyUnsupported } from "../../lib/tools/support.ts";
import { school } from "../generate/services.ts";
import { refusal, tempDir, tempFile, user } from "../helpers.ts";

const snippets = async (search, query) =>
  JSON.parse(await search.run({ query })).results.map(({ snippet }) => snippet);

Deno.test("search finds words in scripts that have no spaces", async () => {
  const queries = {
    "退款需要十四天才能完成。": ["退款需要", "十四天", "请问退款需要多少天？"],
    "北京大学图书馆每天早上八点开门。": ["图书馆", "北京大学的图书馆几点开门？"],
    "iPhone１５の返品には十日かかります。": [
      "返品は何日かかりますか",
      "iphone15",
      "ＩＰＨＯＮＥ15の返品",
    ],
    "การคืนเงินใช้เวลาสิบสี่วัน": ["คืนเงิน", "คืนเงินใช้เวลากี่วัน"],
    "환불은 십사일이 걸립니다": ["환불"],
  };
  const search = await localSearch(tempFile(Object.keys(queries).join("\n\n"), "a.md"));
  for (const [passage, asked] of Object.entries(queries)) {
    for (const query of asked) assert.deepEqual(await snippets(search, query), [passage], query);
  }
  for (const query of ["机场停车需要多少钱", "京北", "ราคาตั๋วรถไฟ"]) {
    assert.deepEqual(await snippets(search, query), [], query);
  }
});

Deno.test("a long paragraph with no spaces is split between its sentences", () => {
  const text = `FAQ ${"退款需要十四天才能完成。".repeat(100)}`;
  const parts = passagesOf(text, "a.md").map(({ snippet }) => snippet);
  assert.deepEqual([parts.join(""), parts.map((part) => part.at(-1)).join("")], [text, "。。"]);
});

Deno.test("the support filter reads scripts that have no spaces", () => {
  const why = (answer, found = "退款需要十四天才能完成，手续费５元。") =>
    whyUnsupported("退款要多久？", found, answer);
  assert.equal(why("大约十四天。"), undefined);
  assert.equal(why("手续费是5元。"), undefined);
  assert.match(why("手续费是９元。"), /no result has 9/);
  assert.match(why("巴黎是法国的首都。"), /no result has any word/);
  for (const answer of ["我没有找到。", "見つかりませんでした。", "ไม่พบข้อมูล"]) {
    assert.equal(why(answer, ""), undefined);
  }
});

Deno.test("a running server sees a corpus file that is edited, added or removed", async () => {
  const teacher = ({ messages }) =>
    messages.at(-1).role === "tool"
      ? messages.at(-1).content
      : { calls: [{ name: "web_search", arguments: { query: "ferry" } }] };
  await using at = school({ teacher, settings: { tool: { provider: "local" } } });
  const file = (name) => at.path(`data/corpus/${name}`);
  await writeText(file("b.md"), "The ferry leaves at 7.");
  await at.step(async (project) => {
    await using server = await serve(project, { port: 0, models: ["openai:m"] });
    const found = async () => {
      const body = JSON.stringify({ model: "openai:m", messages: [user("When?")] });
      const reply = await fetch(`${server.url}/v1/chat/completions`, { method: "POST", body });
      return (await reply.json()).choices[0].message.content.match(/at \d|not UTF-8/g);
    };
    assert.deepEqual(await found(), ["at 7"]);
    writeFileSync(file("b.md"), "The ferry leaves at 8.");
    assert.deepEqual(await found(), ["at 8"]);
    await writeText(file("a/a.md"), "The ferry leaves at 9.");
    assert.deepEqual(await found(), ["at 9", "at 8"]);
    writeFileSync(file("b.md"), new Uint8Array([0xff]));
    assert.deepEqual(await found(), ["not UTF-8"]);
    rmSync(file("b.md"));
    assert.deepEqual(await found(), ["at 9"]);
  })();
});

Deno.test("a broken link is named with its cause, and a sound one is followed", async () => {
  const faults = {
    "gone.md": /link\.md is a link to gone\.md, which is not there/,
    "link.md": /link\.md leads into a circle of links/,
    ".": /link\.md is a link to a folder that holds it/,
  };
  for (const [target, message] of Object.entries(faults)) {
    const folder = tempDir();
    const link = join(folder, "link.md");
    symlinkSync(target, link);
    assert.match(await refusal(() => localSearch(folder)), message);
    if (target === ".") continue;
    assert.match(await refusal(() => readText(link, 99)), message);
    assert.match(await refusal(() => loadPrompts(link)), message);
  }
  const [folder, elsewhere] = [tempDir(), tempDir()];
  writeFileSync(join(elsewhere, "a.md"), "A ferry.");
  symlinkSync(elsewhere, join(folder, "linked"));
  symlinkSync("an editor's lock", join(folder, ".#a.md"));
  assert.deepEqual(await snippets(await localSearch(folder), "ferry"), ["A ferry."]);
  // Tests may run as root, who can read any file.
  assert.match(unreadable("a.md", { code: "EACCES" }).message, /no permission to read a\.md/);
});

Deno.test("YAML that is too deep, or whose aliases explode, is refused with the cause", async () => {
  const level = (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`;
  const faults = [
    [`a: ${"[".repeat(5000)}`, /nests too deeply at line 1/],
    [`a:\n  ${"- ".repeat(5000)}x`, /nests too deeply at line 2/],
    [["a0: &a0 [x]", ...Array.from({ length: 20 }, level)].join("\n"), /aliases .* expand too far/],
    ["data: &a\n  <<: *a", /aliases .* in a circle/],
    ["preset: quick\n---\npreset: cpu", /second document starts at line 2/],
  ];
  for (const [yaml, cause] of faults) {
    const message = await refusal(() => parseConfig(yaml, { source: "c.yaml" }));
    assert.match(message, /^c\.yaml has 1 fault/);
    assert.match(message, cause);
  }
});
