import assert from "node:assert/strict";
import { PRESETS } from "../../lib/config/presets.ts";
import { inMix, unknownInMix } from "../../lib/data/mix.ts";
import { parseConfig } from "../../lib/config/parse.ts";
import { splitFiles } from "../../lib/data/split.ts";
import { sample } from "../../lib/trainer/coverage.ts";
import { says, user } from "../helpers.ts";

const rows = (skill, size, metadata = {}) =>
  Array.from({ length: size }, (_, at) => ({
    id: `${skill}-${at}`,
    tools: [],
    messages: [user(`Question ${at} on ${skill}?`), says("So.")],
    metadata: { skill, topic: `${skill}-${at}`, ...metadata },
  }));
const counts = (traces) =>
  Object.fromEntries(
    [...Map.groupBy(traces, (t) => t.metadata.skill ?? "own")].map(([k, v]) => [k, v.length]),
  );
const traces = [...rows("sums", 200), ...rows("dates", 50), ...rows("tools", 40)];
const mix = { sums: 60, dates: 20, tools: 0 };
const drawn = (all, limit) => counts(sample(all, limit, 1, undefined, mix));

Deno.test("a mix takes its counts, and every trace of a skill that it doesn't name", () => {
  assert.deepEqual(drawn(traces, null), { sums: 60, dates: 20 });
  assert.deepEqual(drawn([...traces, ...rows(undefined, 70)], null), {
    sums: 60,
    dates: 20,
    own: 70,
  });
});

Deno.test("a kind that the mix names is counted apart from the rest of its skill", () => {
  const kinds = traces.map((trace, at) => (
    { ...trace, metadata: { ...trace.metadata, kind: at % 4 ? "plain" : "tricky" } }
  ));
  const sums = sample(kinds, null, 1, undefined, { ...mix, "sums/tricky": 45 })
    .filter(({ metadata }) => metadata.skill === "sums");
  const tricky = sums.filter(({ metadata }) => metadata.kind === "tricky");
  assert.deepEqual([tricky.length, sums.length], [45, 105]);
});

Deno.test("max_traces scales a mix down or up, until a skill runs out", () => {
  assert.deepEqual(drawn(traces, 40), { sums: 30, dates: 10 });
  assert.deepEqual(drawn(traces, 160), { sums: 120, dates: 40 });
  assert.deepEqual(drawn(traces, 240), { sums: 190, dates: 50 });
});

Deno.test("a mix changes nothing for traces with no skill, and drops no always-trained one", () => {
  const own = rows(undefined, 100);
  assert.deepEqual(sample(own, 30, 1, undefined, mix), sample(own, 30, 1));
  assert.equal(drawn([...traces, ...rows("tools", 1, { always_train: true })], null).tools, 1);
});

Deno.test("each skill has its share of held-out rows, and moves no other's", () => {
  const split = (all) => splitFiles([all], parseConfig("").config.data);
  assert.deepEqual(counts(split(traces).test), { sums: 24, dates: 6, tools: 5 });
  assert.deepEqual(split(traces).test.slice(0, 24), split(traces.slice(0, 200)).test);
});

Deno.test("a mix prefers traces that share a tool list, and leaves the user's own in order", () => {
  const withLists = (all) =>
    all.map((trace, at) => ({ ...trace, tools: [{ function: { name: at < 30 ? at : at % 2 } }] }));
  const taken = sample(withLists(rows("tools", 40)), null, 1, undefined, { tools: 12 });
  assert.deepEqual(new Set(taken.map(({ tools }) => tools[0].function.name)), new Set([0, 1]));
  const own = withLists(rows(undefined, 40));
  assert.deepEqual(sample(own, 12, 1, undefined, mix), sample(own, 12, 1));
});

Deno.test("a preset's mix leaves your own traces alone, whatever their skills are called", () => {
  const { mix } = PRESETS.quick.training;
  for (const skill of ["requests", "tools"]) {
    assert.equal(inMix(rows(skill, 30), mix).asked, 30);
    assert.equal(inMix(rows(skill, 30, { starter: true }), mix).asked, mix[skill]);
  }
  assert.deepEqual(unknownInMix(rows("billing", 3), mix), []);
  const [warning, ...rest] = unknownInMix(rows("billing", 3), { biling: 5, billing: 5 });
  assert.match(warning, /names biling, .* The nearest is billing\./);
  assert.deepEqual(rest, []);
});
