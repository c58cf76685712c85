import assert from "node:assert/strict";
import { randomInt, randomLcg } from "d3-random";
import { localSearch, openTools } from "../../lib/mod.ts";
import { CUT_MARK, estimateTokens, fitResults } from "../../lib/tools/fit.ts";
import { serveTavily, tavilyError } from "../generate/services.ts";
import { newProject, refusal, tempFile, withEnv } from "../helpers.ts";

async function searchWith(tool, env) {
  const { project } = await newProject({ tool });
  const [search] = await withEnv(env, () => openTools(project));
  return async (query) => JSON.parse(await search.run({ query }));
}

Deno.test("chat's Tavily search is live, retried, fitted and within the query limit", async () => {
  const page = { title: "T", url: "u", content: "Short.", raw_content: "Long words. ".repeat(999) };
  await using server = serveTavily((_, number) => number === 0 ? tavilyError(429) : [page]);
  const plain = await searchWith({ provider: "tavily" }, server.env);
  for (const _ of [1, 2]) {
    assert.deepEqual(await plain("q"), { results: [{ title: "T", url: "u", snippet: "Short." }] });
  }
  assert.match(await refusal(() => plain("é".repeat(401))), /401 characters.*at most 400/);
  assert.equal(server.requests.length, 3);
  const { TAVILY_API_KEY: my_key, TAVILY_BASE_URL } = server.env;
  const tool = { provider: "tavily", include_raw_content: true, api_key_env: "MY_KEY" };
  const raw = await searchWith(tool, { my_key, TAVILY_BASE_URL });
  assert.match((await raw("q")).results[0].snippet, /^Long words\..{3000,4000} \[…\]$/);
  assert.match(await refusal(() => searchWith(tool, { TAVILY_BASE_URL })), /MY_KEY is not set/);
});

/** The Action API in its second JSON format: pages come unordered, and errors with status 200. */
function wikipediaReply(asked) {
  const words = asked.get("srsearch");
  if (words === "busy") return { error: { code: "cirrussearch-too-busy-error", info: "Busy." } };
  if (words === "nothing") return { batchcomplete: true, query: { search: [] } };
  const page = (title, index, extract) => ({
    title,
    index,
    extract,
    fullurl: `https://w/${index}`,
  });
  return {
    query: {
      pages: [page("Mull", 2, "Mull is an island."), page("Oban", 1, "Oban is a town.")],
      search: [
        { title: "Oban", snippet: 'Oban&#039;s <span class="searchmatch">ferry</span> &lt;b&gt;' },
        { title: "Mull", snippet: "an island" },
      ],
    },
  };
}

Deno.test("Wikipedia needs no key, names its client, and takes a query as words", async () => {
  const seen = [];
  await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request) => {
    const { pathname, searchParams } = new URL(request.url);
    seen.push([pathname, searchParams.get("srsearch"), request.headers.get("user-agent")]);
    return Response.json(wikipediaReply(searchParams));
  });
  const env = { WIKIPEDIA_BASE_URL: `http://127.0.0.1:${server.addr.port}` };
  const search = await searchWith({ provider: "wikipedia", contact: "me@example.org" }, env);
  assert.deepEqual((await search('insource:"ferry" -Oban OR x&limit=9')).results, [
    { title: "Oban", url: "https://w/1", snippet: "Oban's ferry <b> … Oban is a town." },
    { title: "Mull", url: "https://w/2", snippet: "Mull is an island." },
  ]);
  assert.deepEqual(seen[0].slice(0, 2), ["/w/api.php", "insource ferry Oban or x limit=9"]);
  assert.match(seen[0][2], /^Tooltutor\/[\d.]+ \(me@example\.org\)$/);
  assert.deepEqual(await search("nothing"), { results: [] });
  assert.match(await refusal(() => search("busy")), /too-busy/);
  assert.equal(seen.length, 5);
});

Deno.test("fitted results keep to the budget, and show every cut", () => {
  const below = (limit, random = randomLcg(0.3)) => randomInt.source(random)(limit);
  const [size, count] = [below(400), below(12, randomLcg(0.7))];
  for (let trial = 0; trial < 200; trial++) {
    const sources = Array.from({ length: count() }, (_, at) => ({
      title: `T${at}`,
      url: "https://example.org",
      snippet: ["word ", "🌶", "字"][at % 3].repeat(size()),
    }));
    const budget = 100 + size();
    const fitted = fitResults(sources, budget);
    assert.ok(estimateTokens(JSON.stringify(fitted)) <= budget);
    assert.equal(fitted.results.length + (fitted.omitted ?? 0), sources.length);
    for (const [at, { snippet }] of fitted.results.entries()) {
      assert.ok(
        snippet.isWellFormed() && (snippet === sources[at].snippet || snippet.endsWith(CUT_MARK)),
      );
    }
    assert.deepEqual(fitResults(sources, Infinity), { results: sources });
  }
});

Deno.test("a JSONL corpus is searched, and a row with no text is named", async () => {
  const rows = [{ id: 7, Text: "Ferries leave at 7." }, { title: "Café", url: "u", body: "Tea." }];
  const search = await localSearch(tempFile(rows, "port.jsonl"));
  const first = async (query) => JSON.parse(await search.run({ query })).results[0];
  assert.deepEqual(await first("ferry"), {
    title: "port",
    url: "port.jsonl#7",
    snippet: rows[0].Text,
  });
  assert.deepEqual(await first("cafe"), { title: "Café", url: "u", snippet: "Tea." });
  assert.match(
    await refusal(() => localSearch(tempFile([rows[0], { page: "x" }]))),
    /line 2: .*no text/,
  );
});
