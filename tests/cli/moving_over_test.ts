import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { initProject, openProject } from "../../lib/mod.ts";
import { tempDir, testWithSharedData } from "../helpers.ts";
import { rowsOf, sampleProject } from "./sample_project.ts";

const FILES = "--config config.yaml --input data/train.jsonl";
const CACHE = "outputs/caches/search.sqlite";

testWithSharedData("tool-trainer's commands run in its sample project", async (t) => {
  await using project = await sampleProject();
  const { cwd, teacher, search } = project;
  const bytes = (name) => Deno.readFileSync(join(cwd, name));
  const type = async (line, code = 0) => {
    const ran = await project.type(line);
    assert.equal(ran.code, code, ran.stderr);
    return ran.stdout + ran.stderr;
  };
  const gist = (name) =>
    rowsOf(join(cwd, name)).map((
      { id, labels, messages },
    ) => [id, labels, messages.at(-1).content]);

  await t.step("validate names each missing key, and what differs or has no effect", async () => {
    const said = await type("validate --config config.yaml --data data/train.jsonl");
    assert.match(said, /has 8 questions.*gpt-4o-mini replied.*search_budget has no effect/s);
    assert.match(said, /training\.epochs is 1, not 2/);
    Deno.writeTextFileSync(
      join(cwd, ".env"),
      project.envText.replace(/.*(_key|openai_base).*/g, ""),
    );
    assert.match(
      await type("validate --no-ping", 1),
      /TAVILY_API_KEY is not.*OPENAI_API_KEY is not/s,
    );
    Deno.writeTextFileSync(join(cwd, ".env"), project.envText);
    assert.equal(teacher.requests.length, 1);
  });

  await t.step(
    "replay from its cache calls the teacher, says so, and bears rewording",
    async () => {
      const before = bytes(CACHE);
      const replay =
        `replay ${FILES} --cache ${CACHE} --output again.jsonl --teacher-model openai:x`;
      project.reword = (query) => `the ${query.toLowerCase()}?`;
      assert.match(await type(replay), /recorded query stands in.*teacher is called live/s);
      assert.deepEqual(gist("again.jsonl"), gist("outputs/traces.jsonl"));
      project.reword = () => "something else";
      assert.match(await type(replay, 1), /line \d \(id a\d\).*no search for "something else"/);
      assert.deepEqual([gist("again.jsonl").length, bytes(CACHE)], [8, before]);
      project.reword = (query) => query;
    },
  );

  await t.step("generate finds every search in its cache, and replay is exact", async () => {
    await type(`generate ${FILES} --output new.jsonl --mode sft --cache on --max-search-steps 2`);
    assert.deepEqual(gist("new.jsonl"), gist("outputs/traces.jsonl"));
    const asked = teacher.requests.length;
    await type(`replay ${FILES} --cache ${CACHE} --output again.jsonl`);
    assert.deepEqual(bytes("again.jsonl"), bytes("new.jsonl"));
    assert.deepEqual([teacher.requests.length, search.requests.length], [asked, 0]);
  });

  await t.step("resume adds to its own torn output, and inspect shows every round", async () => {
    const theirs = Deno.readTextFileSync(join(cwd, "outputs/traces.jsonl")).split("\n").slice(0, 3);
    theirs[2] = theirs[2].replace("Maren Oduya has", "[/INST] [bold] has");
    Deno.writeTextFileSync(join(cwd, "half.jsonl"), [...theirs, '{"id": "a4","mess'].join("\n"));
    await type(`generate ${FILES} --output half.jsonl --resume --limit 2`);
    assert.deepEqual(gist("half.jsonl").map(([id]) => id), ["a1", "a2", "a3", "a4", "a5"]);
    assert.match(
      await type("inspect half.jsonl --id a3"),
      /call .*critic +No result names.*call .*new chair.*assistant \[\/INST\] \[bold\] has/s,
    );
    assert.match(await type("inspect half.jsonl"), /kept 5 of 5/);
    assert.match(await type("inspect half.jsonl --id a9", 1), /no trace with the id "a9"/);
  });

  await t.step("bad usage exits 2", async () => {
    await type("generate --input data/train.jsonl", 2);
    await type(`generate ${FILES} --output x.jsonl --limit none`, 2);
  });
});

Deno.test("init skips what exists, and --force keeps a copy of it", async () => {
  const path = tempDir();
  const { config, created } = await initProject({ path, template: "minimal" });
  for (const name of [".env.example", "data/train.jsonl", "prompts/router.txt", "outputs"]) {
    assert.ok(existsSync(join(path, name)), name);
  }
  assert.equal((await openProject({ config })).config.tool.provider, "tavily");
  Deno.writeTextFileSync(config, "mine");
  assert.deepEqual((await initProject({ path, template: "minimal" })).kept, created);
  const { backups } = await initProject({ path, template: "minimal", force: true });
  assert.deepEqual(backups.map((file) => Deno.readTextFileSync(file)), ["mine"]);
  assert.match(Deno.readTextFileSync(config), /provider: tavily/);
});
