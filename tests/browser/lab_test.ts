import assert from "node:assert/strict";
import { packagePath } from "../../lib/base/files.ts";
import { listJobs } from "../../lib/trainer/job.ts";
import { tinyModel, until } from "../helpers.ts";
import { pauseAtCheckpoint } from "../launchers/tiny_jobs.ts";
import { startLab } from "../notebooks/lab_server.ts";
import { smallCourse } from "../notebooks/small_course.ts";
import { launchChromium, testWithChromium } from "./chromium.ts";

/** Opens a student's notebook, which has no outputs yet, and runs it. */
async function runAll(browser, { origin, token }, name) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 9000 } });
  page.setDefaultTimeout(300_000);
  await page.goto(`${origin}/lab/workspaces/${name}/tree/${name}.ipynb?token=${token}`);
  await page.getByText("Deno | Idle").waitFor();
  const choose = async (menu, item) => {
    await page.getByRole("menuitem", { name: menu, exact: true }).click();
    await page.locator(".lm-Menu-itemLabel").getByText(item, { exact: true }).click();
  };
  await choose("Run", "Run All Cells");
  return page.locator(".jp-OutputArea-output");
}

testWithChromium("JupyterLab shows the live curve, the matrix and a reply", async () => {
  // This is about the page. tests/notebooks runs the same lessons on real weights.
  const project = await smallCourse({
    base_model: await tinyModel(),
    max_traces: 48,
    per_device_batch_size: 1,
    checkpoint_every: 4,
  }, { tokens: 8, oneIn: 8 });
  const tt = [Deno.execPath(), "run", "-A", packagePath("lib/cli/main.ts")];
  await using lab = await startLab(tt, ["--path", project.root]);
  const browser = await launchChromium();
  try {
    const training = await runAll(browser, lab, "13_train");
    const worker = await pauseAtCheckpoint(project.root);
    await training.getByText(/tokens\/s · .* left/).waitFor();
    // The first chart is NF4's. The second must be redrawn in place as the steps come in.
    const curve = training.locator(".vega-embed canvas, .vega-embed svg.marks").nth(1);
    const frame = () => curve.evaluate((node) => node.toDataURL?.() ?? node.outerHTML);
    const first = await frame();
    worker.goOn();
    await until(async () => await frame() !== first);
    await training.getByText("tokens computed").waitFor();

    const scores = await runAll(browser, lab, "15_eval");
    await scores.getByText(/^tuned: done .*balanced accuracy/).waitFor();
    const matrices = scores.locator("table", { hasText: "right decision \\ chosen" });
    assert.equal(await matrices.count(), 2);
    const [left, right] = await Promise.all([0, 1].map((n) => matrices.nth(n).boundingBox()));
    assert.ok(left.y === right.y && left.x < right.x, "The matrices stand side by side.");
    await scores.getByText(/\btuned: \d+ wrong/).waitFor();

    const turns = (await runAll(browser, lab, "16_chat")).filter({ hasText: "chance of a call" });
    await turns.nth(2).waitFor();
    assert.match(await turns.nth(1).innerText(), /\nassistant\s+\S/);
  } finally {
    await browser.close();
    for (const job of await listJobs(project)) await job.cancel();
  }
});
