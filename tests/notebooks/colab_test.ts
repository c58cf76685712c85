import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { notebookNames } from "../../lib/cli/course.ts";
import { initProject } from "../../lib/config/init.ts";
import { readConfig } from "../../lib/config/parse.ts";
import { writeEdition } from "../../scripts/colab/edition.ts";
import { editionName, FLOW, openLinks, repositoryUrl } from "../../scripts/colab/links.ts";
import { prepare } from "../../scripts/colab/prepare.ts";
import { python, refusal, run, tempDir, tempFile, withEnv } from "../helpers.ts";
import { cellsOf, hasTag } from "./lessons.ts";

const ofType = (type, cells) => cells.filter((cell) => cell.cell_type === type);
const lessonCode = (name) => ofType("code", cellsOf(packagePath(`notebooks/${name}`)));

async function edition(repository) {
  const folder = tempDir();
  const names = await writeEdition(folder, repository);
  const prose = names.flatMap((name) => ofType("markdown", cellsOf(join(folder, name))))
    .map((cell) => cell.source).join("\n");
  const text = prose + Deno.readTextFileSync(join(folder, "glossary.md"));
  return { folder, names, prose, links: [...text.matchAll(/\]\((.+?)\)/g)].map(([, to]) => to) };
}

Deno.test("the edition has each lesson's own code, and no instruction for JupyterLab", async () => {
  const { folder, names, prose, links } = await edition("file:///course");
  const lessons = Map.groupBy(await notebookNames(), editionName);
  assert.deepEqual(names, [...lessons.keys()]);
  assert.equal(lessons.get(FLOW).length, 7);
  for (const [name, parts] of lessons) {
    const [setUp, ...code] = ofType("code", cellsOf(join(folder, name))).map((one) => one.source);
    assert.match(setUp, /^REPOSITORY = "file:\/\/\/course"/m);
    // These use lesson 13's model, which a new machine lacks.
    const needsModel = /^2[3-6]/.test(name);
    if (needsModel) assert.match(code.shift(), /await train\(/);
    assert.equal(setUp.endsWith('"10_flow")'), needsModel || name === FLOW, name);
    if (name === FLOW) assert.match(code.pop(), /prompt\(/);
    const own = parts.flatMap(lessonCode).filter((cell) => !hasTag(cell, "live"));
    assert.deepEqual(code, own.map((cell) => `%%ts\n${cell.source.join("")}`));
  }
  const forTheLab = /.*(JupyterLab|Kernel →|tt lab|Shut\s+this\s+kernel|`saved`|`solutions`).*/g;
  assert.deepEqual(prose.match(forTheLab), null, "Reword it in scripts/colab/prose.ts.");
  assert.ok(links.includes("pictures/lora.svg") && links.includes("solutions/13_train.md"));
  assert.deepEqual(links.filter((link) => !existsSync(join(folder, link))), []);
  const validate =
    "import nbformat\nresult = [nbformat.validate(nbformat.read(p, 4)) for p in data]";
  await python(validate, [join(folder, FLOW)]);
});

Deno.test("on GitHub every link of the edition is a whole address of a file that exists", async () => {
  const address = "https://github.com/some/course.git";
  const { folder, links } = await edition(address);
  const published = /^https:\/\/[\w.]+\/(?:github\/)?some\/course\/(?:blob\/)?(colab|HEAD)\/(.+)/;
  for (const link of links) {
    const [, branch, path] = link.match(published) ?? assert.fail(link);
    assert.ok(existsSync(branch === "HEAD" ? packagePath(path) : join(folder, path)), link);
  }
  assert.ok(
    links.includes("https://raw.githubusercontent.com/some/course/colab/pictures/lora.svg"),
  );
  assert.equal(
    openLinks("13_train.ipynb", address).colab,
    "https://colab.research.google.com/github/some/course/blob/colab/10_flow.ipynb",
  );
  assert.equal(openLinks("13_train.ipynb", "https://example.org/some/course.git"), undefined);
  assert.equal(await withEnv({ TOOLTUTOR_REPOSITORY: `git+${address}` }, repositoryUrl), address);
});

Deno.test("the edition is not written with a login in it, or over the lessons", async () => {
  const folder = tempDir();
  assert.match(await refusal(() => writeEdition(folder, "https://me:key@github.com/a/b")), /login/);
  assert.deepEqual(readdirSync(folder), []);
  assert.match(await refusal(() => writeEdition(packagePath("notebooks"))), /another folder/);
});

Deno.test("each lesson of the flow defines all that it uses, so it also runs alone", async () => {
  const lint = (names, first = 0) => {
    const files = names.map((name) =>
      tempFile(lessonCode(name).slice(first).map((cell) => cell.source.join("")).join("\n"), "a.ts")
    );
    const only = ["--no-config", "--rules-tags=", "--rules-include=no-undef"];
    return run(Deno.execPath(), ["lint", ...only, ...files]);
  };
  const lessons = (await notebookNames()).filter((name) => editionName(name) === FLOW);
  const { code, stderr } = await lint(lessons);
  assert.equal(code, 0, stderr);
  assert.match((await lint(["13_train.ipynb"], 1)).stderr, /train is not defined/);
});

Deno.test("a preset that this machine can't train is refused, and PRESET changes it", async () => {
  const [path, before] = [tempDir(), Deno.cwd()];
  const { config } = await initProject({ path, preset: "t4", template: "minimal" });
  const preset = async () => (await readConfig(config)).config.preset;
  Deno.chdir(path);
  try {
    assert.match(await refusal(() => prepare("auto", "")), /^No GPU was granted.*T4 GPU.*"quick"/);
    assert.match(await refusal(() => prepare("auto", "Tesla P100-PCIE-16GB")), /P100.*GPU T4/);
    assert.equal(await preset(), "t4");
    await prepare("quick", "");
    await prepare("auto", "Tesla T4");
    assert.equal(await preset(), "quick");
  } finally {
    Deno.chdir(before);
  }
});

Deno.test("Drive keeps a job in two files, and one that was cut short is passed over", async () => {
  const script = `import contextlib, io, time
from pathlib import Path
sys.path += data["modules"]
import drive_copy
drive_copy.EVERY_SECONDS = 0.01
first, second, drive = (Path(data[name]) for name in ("first", "second", "drive"))
job = Path("outputs/hotel/jobs/0123456789ab")
def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{}")
for path in (first / "deno.json", second / "deno.json", first / "config.yaml", first / job / "job.json"):
    write(path)
with contextlib.redirect_stdout(io.StringIO()) as said:
    for step in (1, 2, 3):
        write(first / job / f"checkpoints/step-{step:07d}/state.json")
        drive_copy.DriveCopy(first, drive).close()
    backups = sorted(drive.rglob("*.zip"))
    backups[0].write_bytes(backups[0].read_bytes()[:-30])
    drive_copy.DriveCopy(second, drive).close()
with contextlib.redirect_stderr(io.StringIO()) as warned:
    copy = drive_copy.DriveCopy(first, first / "deno.json/no_folder")
    while not warned.getvalue():
        time.sleep(0.01)
    time.sleep(0.1)
    copy.close()
steps = [path.name for path in (second / job).glob("checkpoints/*")]
result = [len(backups), steps, said.getvalue(), warned.getvalue()]`;
  const modules = ["kernels/colab", "kernels/host"].map(packagePath);
  const folders = { first: tempDir(), second: tempDir(), drive: tempDir() };
  const [backups, steps, said, warned] = await python(script, { modules, ...folders });
  assert.deepEqual([backups, steps], [2, ["step-0000002"]]);
  assert.match(said, /backup-a\.zip was cut short.*Going on from .*backup-b\.zip/s);
  assert.match(warned, /^Copying to Drive failed .*set-up cell again\.\n$/);
});
