import { resourceUsage } from "node:process";
import { Command } from "commander";
import { mean, sum } from "d3-array";
import { randomLcg } from "d3-random";
import { packagePath } from "../../lib/base/files.ts";
import { passagesOf } from "../../lib/tools/passages.ts";
import { embed, fetchEmbeddingModel, similarity } from "../../lib/tools/embedding.ts";
import { SearchIndex } from "../../lib/tools/search_index.ts";
import { localSearch } from "../../lib/tools/web_search.ts";
import { WordIndex } from "../../lib/tools/word_index.ts";
import { keywordsOf, sentencesOf } from "../../lib/tools/words.ts";

const { sizes, corpus, query } = new Command("bench:search")
  .description("How often search finds SQuAD 2's answers, and what its first searches cost.")
  .option("--sizes <megabytes...>", "how large a corpus", [2, 20])
  .option("--corpus <folder>", "search this folder instead, and print JSON")
  .option("--query <text>", "what to search it for")
  .parse(Deno.args, { from: "user" }).opts();

async function cost(folder) {
  const search = await localSearch(folder);
  await search.run({ query });
  const { userCPUTime, systemCPUTime, maxRSS } = resourceUsage();
  return {
    "seconds": +(performance.now() / 1000).toFixed(1),
    "CPU seconds": +((userCPUTime + systemCPUTime) / 1e6).toFixed(1),
    "peak memory, MB": Math.round(maxRSS * 1024 / 1e6),
  };
}

async function quality(passages, questions) {
  const [index, words] = [new SearchIndex(passages), WordIndex.of(passages)];
  const vectors = [];
  for (const { title, snippet } of passages) vectors.push(await embed(`${title}: ${snippet}`));
  const searches = {
    "words alone, 2 whole passages": (query) =>
      [...words.best(keywordsOf(query), 2).keys()].map((at) => passages[at]),
    "meaning alone, 2 whole passages": async (query) => {
      const asked = await embed(query);
      const cosines = vectors.map((vector) => similarity(asked, vector));
      return [...passages.keys()].sort((a, b) => cosines[b] - cosines[a]).slice(0, 2)
        .map((at) => passages[at]);
    },
    "search, up to 2 results": (query) => index.search(query, 2),
    "search, up to 3 results": (query) => index.search(query, 3),
  };
  const lines = {};
  for (const [name, search] of Object.entries(searches)) {
    const rows = [];
    for (const { question, answers } of questions) {
      const snippets = (await search(question)).map(({ snippet }) => snippet);
      const found = answers.some(({ text }) => snippets.some((snippet) => snippet.includes(text)));
      rows.push({ found, length: sum(snippets, ({ length }) => length), count: snippets.length });
    }
    lines[name] = {
      "answer in results": +mean(rows, ({ found }) => +found).toFixed(3),
      "characters": Math.round(mean(rows, ({ length }) => length)),
      "results": +mean(rows, ({ count }) => count).toFixed(1),
    };
  }
  console.log(`${questions.length} questions, ${passages.length} passages`);
  console.table(lines);
}

/** Files of 100 kB, whose paragraphs are five sentences drawn at random, so that none repeats. */
function writeCorpus(folder, sentences, megabytes) {
  const random = randomLcg(0);
  const sentence = () => sentences[Math.floor(random() * sentences.length)].trim();
  Deno.mkdirSync(folder);
  for (let file = 0; file < megabytes * 10; file++) {
    let text = "";
    while (text.length < 1e5) text += `${Array.from({ length: 5 }, sentence).join(" ")}\n\n`;
    Deno.writeTextFileSync(`${folder}/${file}.md`, text);
  }
}

/** Each search is a new process, timed from its start. Only the model's files are there before. */
async function costs(sentences) {
  const lines = {};
  for (const megabytes of sizes) {
    const home = Deno.makeTempDirSync();
    writeCorpus(`${home}/corpus`, sentences, megabytes);
    const args = ["run", "-A", import.meta.filename, "--corpus", `${home}/corpus`];
    for (
      const [turn, query] of [["first", "Who ruled Normandy?"], ["second", "What is a force?"]]
    ) {
      const options = { args: [...args, "--query", query], env: { TOOLTUTOR_HOME: home } };
      const { stdout } = await new Deno.Command(Deno.execPath(), options).output();
      lines[`${megabytes} MB, ${turn} search`] = JSON.parse(new TextDecoder().decode(stdout));
    }
    Deno.removeSync(home, { recursive: true });
  }
  console.table(lines);
}

if (corpus) console.log(JSON.stringify(await cost(corpus)));
else {
  const { data } = JSON.parse(Deno.readTextFileSync(packagePath("../shared/data/squad2/dev.json")));
  const passages = data.flatMap(({ title, paragraphs }) =>
    paragraphs.flatMap(({ context }) => passagesOf(context, title, title.replaceAll("_", " ")))
  );
  const questions = data.flatMap(({ paragraphs }) => paragraphs.flatMap(({ qas }) => qas));
  await fetchEmbeddingModel();
  await quality(passages, questions.filter(({ is_impossible }) => !is_impossible));
  await costs(passages.flatMap(({ snippet }) => sentencesOf(snippet)));
}
