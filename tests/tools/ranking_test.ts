import assert from "node:assert/strict";
import { globSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { packagePath } from "../../lib/base/files.ts";
import { localSearch } from "../../lib/mod.ts";
import { listCorpus } from "../../lib/tools/corpus.ts";
import { passagesOf } from "../../lib/tools/passages.ts";
import { openIndex } from "../../lib/tools/kept_index.ts";
import { SearchIndex } from "../../lib/tools/search_index.ts";
import { runCall } from "../../lib/tools/tool.ts";
import { sentencesOf } from "../../lib/tools/words.ts";
import { calls, refusal, run, tempDir, tempFile, withEnv } from "../helpers.ts";
import { serveHub } from "../runtime/hub_stand_in.ts";
import { HANDBOOK, OFF_TOPIC, PARAPHRASES } from "./handbook.ts";

const handbook = () => new SearchIndex(passagesOf(HANDBOOK, "handbook.md"));

Deno.test("a question in other words finds its section, and an unrelated one nothing", async () => {
  const index = handbook();
  for (const { title, question } of PARAPHRASES) {
    const found = await index.search(question, 2);
    assert.ok(found.some((result) => result.title === title), question);
    assert.deepEqual(await handbook().search(question, 2), found);
  }
  for (const query of OFF_TOPIC) assert.deepEqual(await index.search(query, 2), [], query);
});

Deno.test("a result has the sentences that bear on the query, whole and in order", async () => {
  const sentences = [
    "Dr. J. Orme built the lighthouse in 1871. ",
    "Sheep graze the north slope all through the summer, and are shipped off in October. ",
    "The only shop sells bread, stamps and rope, and shuts at noon on Wednesdays. ",
    "Puffins nest on the western cliffs from April, where ropes keep walkers back from the edge. ",
    "Fresh water comes from one well beside the chapel, and is rationed in any dry August. ",
    "A storm wrecked the lighthouse in 1903.",
  ];
  assert.deepEqual(sentencesOf(sentences.join("")), sentences);
  const index = new SearchIndex(passagesOf(sentences.join(""), "skarn.md"));
  const snippets = async (query) => (await index.search(query, 2)).map(({ snippet }) => snippet);
  assert.deepEqual(await snippets("When does the shop shut?"), [sentences[2].trim()]);
  assert.deepEqual(await snippets("lighthouse"), [`${sentences[0]}… ${sentences[5]}`]);
  const short = sentences.slice(0, 3).join("").trim();
  const [whole] = await new SearchIndex(passagesOf(short, "skarn.md")).search("shop", 2);
  assert.equal(whole.snippet, short);
});

Deno.test("the heading over a document finds its sections, and is left out of their titles", async () => {
  const page = (name, port) =>
    passagesOf(`# ${name}\n## Network\nIt listens on port ${port}.`, "a.md");
  const index = new SearchIndex([...page("Quillon", 81), ...page("Ledgerline", 82)]);
  assert.deepEqual(await index.search("ledgerline port", 1), [
    { title: "Network", url: "a.md", snippet: "It listens on port 82." },
  ]);
});

Deno.test("a large corpus says that words choose what it embeds", async () => {
  const filler = Array.from({ length: 1100 }, (_, n) => `Row ${n}: ${"grey stone ".repeat(88)}`);
  const index = new SearchIndex(passagesOf(`${filler.join("\n\n")}\n\n${HANDBOOK}`, "big.md"));
  assert.match(index.notices[0], /over 1,000,000 characters.* 20 passages/);
  assert.equal((await index.search("How long is the notice period?", 2))[0].title, "Resignation");
  assert.deepEqual(await index.search("jeans", 2), []);
});

Deno.test("the index is kept, and only a file that changed is read again", async () => {
  const [folder, home] = [dirname(tempFile("Old a.", "a.md")), tempDir()];
  writeFileSync(join(folder, "b.md"), "Old b.");
  // With its path taken away, a file can only come from the index.
  const open = (...gone) =>
    openIndex(
      folder,
      listCorpus(folder).map((f) => gone.includes(f.name) ? { ...f, path: "" } : f),
    );
  const texts = async (...gone) => (await open(...gone)).passages.map(({ snippet }) => snippet);
  await withEnv({ TOOLTUTOR_HOME: home }, async () => {
    await open();
    const [path] = globSync(`${home}/search/index-*`);
    const { ino } = statSync(path);
    assert.deepEqual(await texts("a.md", "b.md"), ["Old a.", "Old b."]);
    assert.equal(statSync(path).ino, ino);
    writeFileSync(join(folder, "b.md"), "A new b.");
    assert.deepEqual(await texts("a.md"), ["Old a.", "A new b."]);
    writeFileSync(path, "damaged");
    assert.match(await refusal(open), /index-\w+\.sqlite can't be read .* Remove it/);
  });
});

Deno.test("indexing is not held to the tool's time limit", async () => {
  const search = await localSearch(tempFile(`Ferry ${crypto.randomUUID()} is late.`, "a.md"));
  const [call] = calls("web_search", { query: "late ferry" }).tool_calls;
  assert.match(await runCall(call, [search], 0.001), /is late/);
});

Deno.test("processes share the vectors, and need the model only for a new text", async () => {
  const program = `
    import { localSearch } from ${JSON.stringify(packagePath("lib/tools/web_search.ts"))};
    const search = await localSearch(Deno.args[0]);
    for (const query of Deno.args.slice(1)) {
      console.log(await search.run({ query }).catch((error) => error.message));
    }`;
  const args = ["run", "-A", "--config", packagePath("deno.json"), tempFile(program, "search.ts")];
  const search = async (env, corpus, ...queries) =>
    (await run(Deno.execPath(), [...args, corpus, ...queries], { env })).stdout;
  await using hub = serveHub(() => new Response("", { status: 500 }));
  const { TOOLTUTOR_HOME } = hub.env;

  const corpus = tempFile(HANDBOOK, "handbook.md");
  const both = await Promise.all([1, 2].map(() => search({ TOOLTUTOR_HOME }, corpus, "salary")));
  assert.match(both[0], /Remuneration/);
  assert.equal(both[1], both[0]);
  using db = new DatabaseSync(globSync(`${TOOLTUTOR_HOME}/search/vectors-*.sqlite`)[0]);
  assert.equal(db.prepare("SELECT count(*) AS n FROM vectors").get().n, PARAPHRASES.length + 1);

  const copy = tempFile(HANDBOOK, "handbook.md");
  const [known, fresh] = (await search(hub.env, copy, "salary", "pension")).split("\n");
  assert.equal(known, both[0].trim());
  assert.match(fresh, /Could not download the model Xenova\/all-MiniLM-L6-v2 \(HTTP 500\)/);
  assert.match(fresh, /Check the network.*HF_HUB_CACHE/);
});
