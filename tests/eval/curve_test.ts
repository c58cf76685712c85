import assert from "node:assert/strict";
import { randomLcg } from "d3-random";
import { bestWithin, curveOf, curvePoints, reliabilityOf } from "../../lib/eval/curve.ts";
import { fScore } from "../../lib/eval/metrics.ts";
import { average, pairedDifference, signTest } from "../../lib/eval/statistics.ts";

const rounded = (values) => values.map((value) => +value.toFixed(4));

Deno.test("the F-score, the paired interval and McNemar's test match worked examples", () => {
  const judged = (...counts) =>
    ["correct", "incorrect", "not_attempted"].flatMap((judgment, at) =>
      Array(counts[at]).fill({ judgment })
    );
  const scores = [judged(5, 3, 2), judged(0, 0, 2), judged(8, 0, 0)].map(fScore);
  assert.deepEqual(rounded(scores.map(({ value }) => value)), [0.5556, 0, 1]);
  assert.deepEqual(rounded(scores[2].interval), [0.6756, 1]);
  const pairs = (...counts) =>
    [[true, true], [false, true], [true, false], [false, false]].flatMap((pair, at) =>
      Array(counts[at]).fill(pair)
    );
  // From Newcombe (1998), "Improved confidence intervals … based on paired data", method 10.
  assert.deepEqual(rounded(pairedDifference(pairs(36, 12, 2, 0)).interval), [0.0569, 0.3404]);
  assert.deepEqual(rounded(pairedDifference(pairs(20, 12, 2, 16)).interval), [0.0562, 0.3292]);
  assert.deepEqual(
    rounded([signTest(12, 2), signTest(0, 0), signTest(5000, 5000)]),
    rounded([212 / 2 ** 14, 1, 1]),
  );
  // The mean of 0 to 99 has a standard error of 2.89.
  const { value, interval: [low, high] } = average([...Array(100).keys()]);
  assert.ok(value === 49.5 && Math.abs(high - low - 2 * 1.96 * 2.89) < 1);
});

Deno.test("each point of the curve is what its threshold would have done", () => {
  const random = randomLcg(0.3);
  const rows = Array.from({ length: 300 }, () => ({
    call_probability: Math.ceil(random() * 40) / 41,
    searches: 0,
    branches: {
      call: { right: random() < 0.6, searches: Math.floor(random() * 3) },
      answer: { right: random() < 0.4, searches: 0 },
    },
  }));
  const points = curvePoints(rows);
  for (const point of [...points, curveOf(rows, "answer", 0.37).in_force]) {
    const taken = rows.map((row) =>
      row.branches[row.call_probability > point.threshold ? "call" : "answer"]
    );
    assert.equal(point.accuracy.value, taken.filter(({ right }) => right).length / 300);
    assert.equal(point.searches_per_question, taken.reduce((sum, b) => sum + b.searches, 0) / 300);
  }
  const within = points.filter((point) => point.searches_per_question <= 0.5);
  assert.equal(
    bestWithin(points, 0.5).accuracy.value,
    Math.max(...within.map((p) => p.accuracy.value)),
  );
  assert.ok(within.includes(bestWithin(points, 0.5)) && points.length === 41);
});

Deno.test("rows with no search tool do not stretch a budget of searches", () => {
  const branches = (searches) => ({
    call: { right: true, searches },
    answer: { right: false, searches: 0 },
  });
  const searching = { call_probability: 0.9, searches: 1, branches: branches(1) };
  const other = { call_probability: 0.8, branches: branches(0) };
  const last = (rows) => curvePoints(rows).at(-1).searches_per_question;
  assert.deepEqual([last([searching, other, other]), last([other])], [1, 0]);
});

Deno.test("reliability sets the chance of a call beside the need for one", () => {
  const rows = [[1, "calculator"], [0.92, "no search"], [0.02, "answer directly"], [0.5]]
    .map(([call_probability, expected]) => ({ call_probability, expected }));
  assert.deepEqual(reliabilityOf(rows).map(({ chance, needed }) => [chance, needed.value]), [[
    0.02,
    0,
  ], [0.96, 0.5]]);
});
