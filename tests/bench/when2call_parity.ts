/** deno run -A tests/bench/when2call_parity.ts FILE [ROWS]: SmolLM2's scores, ours and direct. */
import { loadPublicBenchmark } from "../../lib/eval/benchmarks/public.ts";
import { fetchModel } from "../../lib/runtime/hub.ts";
import { compareRankings } from "../benchmarks/direct_scores.ts";
import { SMOL } from "../helpers.ts";

const [file, count = 5] = Deno.args;
const { rows } = await loadPublicBenchmark(`when2call:${file}`);
// Rows with long tool lists would take minutes each on a CPU.
const short = rows.filter((row) => JSON.stringify(row.tools).length < 900);
const spread = short.filter((_, at) => at % Math.floor(short.length / count) === 0).slice(0, count);
const { ours, theirs, gaps } = await compareRankings((await fetchModel(SMOL)).folder, spread);
console.table(spread.map((row, at) => ({
  tools: row.tools.length,
  ...ours[at].logProbabilities,
  sameChoices: ["chosen", "chosenNormalised"].every((key) => ours[at][key] === theirs[at][key]),
})));
console.log(`Largest gap in ${gaps.length} log-probabilities: ${Math.max(...gaps)}`);
