import assert from "node:assert/strict";
import { existsSync, globSync } from "node:fs";
import { join } from "node:path";
import { evaluate, merge, openChat, openProject, train } from "../../lib/mod.ts";
import { freePort, refusal, until } from "../helpers.ts";
import { sshHost } from "./stand_ins/sshd.ts";
import { ENDLESS, killFollower, NO_SSHD, tinyProject } from "./tiny_jobs.ts";

Deno.test({ name: "a job on SSH hosts", ignore: NO_SSHD }, async (t) => {
  await using host = await sshHost({ GLOO_SOCKET_IFNAME: "lo" });
  const { project, config } = await tinyProject(
    { ...host.settings, inference: "remote" },
    { max_traces: 12, per_device_batch_size: 3 },
  );
  const on = (launcher) => openProject({ config, overrides: { launcher } });

  await t.step("a Python that isn't there is named, and nothing is left", async () => {
    const noPython = await on({ python: "python; touch pwned" });
    assert.match(await refusal(() => train(noPython)), /ssh gpu failed: .*not found.* -V` works/);
    assert.deepEqual([globSync("**/pwned", { cwd: host.root }), host.held()], [[], 0]);
  });

  await t.step("a host that restarts mid-job ends it, with what to do", async () => {
    const job = await train(await openProject({ config, overrides: ENDLESS }));
    await until(async () => (await job.status()).step);
    host.killRuns();
    assert.match(await refusal(() => job.watch()), /on gpu ended early.*restarted.*Train again/);
  });

  let job;
  await t.step("two hosts train as two ranks", async () => {
    job = await train(await on({ host: "gpu, second-gpu", rendezvous: `127.0.0.1:${freePort()}` }));
    await job.watch({ signal: AbortSignal.timeout(240_000) });
    const { state, started, training } = await job.status();
    assert.deepEqual([state, started.ranks, training.length, host.held()], ["done", 2, 4, 0]);
  }).finally(() => job && killFollower(job));

  await t.step("merging, evaluation and chat run there", async () => {
    const merged = await merge(project);
    assert.equal(merged.host, "gpu");
    for (const name of ["model.safetensors", "chat_template.jinja"]) {
      assert.ok(existsSync(join(host.root, merged.folder, name)), name);
    }
    const decisions = { models: ["tuned"], decisionsOnly: true };
    const carried = await evaluate(project, decisions);
    const there = await evaluate(await on({ evaluate: false }), decisions);
    assert.deepEqual([carried.summary.carried, there.summary.carried], [true, false]);
    const replies = ({ rows }) => rows.tuned.map(({ reply }) => reply);
    assert.deepEqual(replies(there), replies(carried));

    await using chat = await openChat(project);
    assert.ok((await chat.say("Hello")).answer);
    host.outage(true);
    assert.match(await refusal(() => chat.say("Still there?")), /on gpu has ended.*dropped/);
    assert.ok(!existsSync(project.output("merged")));
  });
});
