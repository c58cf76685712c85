/** Writes the Colab and Kaggle edition of the lessons: `deno task colab [FOLDER] [GIT_URL]`. */
import { globSync } from "node:fs";
import { join, resolve } from "node:path";
import { TooltutorError } from "../../lib/base/errors.ts";
import { packagePath, writeText } from "../../lib/base/files.ts";
import { PRESET_NAMES } from "../../lib/config/schema.ts";
import {
  EDITION_BRANCH,
  editionName,
  FLOW,
  githubName,
  openLinks,
  repositoryUrl,
} from "./links.ts";
import * as prose from "./prose.ts";

interface Cell {
  cell_type: string;
  source: string;
  metadata: { tags?: string[] };
}

const read = (name: string) => Deno.readTextFileSync(packagePath(`notebooks/${name}`));
const markdown = (source: string): Cell => ({ cell_type: "markdown", source, metadata: {} });
const python = (source: string, metadata = {}): Cell =>
  Object.assign({ cell_type: "code", source, metadata }, { execution_count: null, outputs: [] });
const typescript = (source: string, metadata = {}) => python(`%%ts\n${source}`, metadata);

/** `ownsProject` is for a lesson whose text and models hold only for the `quick` preset. */
function setUpCell(name: string, ownsProject: boolean, repository = ""): Cell {
  const folder = (ownsProject ? name : FLOW).replace(".ipynb", "");
  return python(`# @title Set up
REPOSITORY = ${JSON.stringify(repository)}  # @param {type: "string"}
PRESET = "${ownsProject ? "quick" : "auto"}"  # @param ${JSON.stringify(["auto", ...PRESET_NAMES])}
KEEP_ON_DRIVE = ${ownsProject ? "False" : "True"}  # @param {type: "boolean"}

import os, subprocess, sys, tempfile
from IPython.core.error import UsageError

source = f"{tempfile.gettempdir()}/tooltutor"
if not os.path.exists(source):
    clone = ["git", "clone", "--quiet", "--depth=1", "--", REPOSITORY, source]
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    git = subprocess.run(clone, env=env, capture_output=True, text=True)
    if git.returncode:
        raise UsageError(f"{git.stderr}Set REPOSITORY to the course's public git URL, and check that the internet is on.")
sys.path[:0] = [f"{source}/kernels/colab", f"{source}/kernels/host"]
from set_up import set_up

set_up(PRESET, KEEP_ON_DRIVE, "${folder}")`);
}

function reworded(text: string, lesson: string): string {
  const solutions = `## Exercises\n\n[Solutions](solutions/${lesson.replace("ipynb", "md")})`;
  return prose.REWORDINGS.reduce(
    (text, [pattern, words]) => text.replace(new RegExp(pattern.replaceAll(" ", "\\s")), words),
    text.replace(/^## How to run a lesson.*/ms, "").replace(/^## Exercises$/m, solutions),
  );
}

function cellsOf(lesson: string): Cell[] {
  const cells: (Omit<Cell, "source"> & { source: string[] })[] = JSON.parse(read(lesson)).cells;
  const isLive = (at: number) => cells[at]?.metadata.tags?.includes("live");
  const kept = cells.filter((_, at) => !isLive(at) && !isLive(at + 1));
  const converted = kept.map(({ cell_type, source, metadata }) =>
    cell_type === "code"
      ? typescript(source.join(""), metadata)
      : markdown(reworded(source.join(""), lesson))
  );
  if (kept.length === cells.length) return converted;
  // It waits for a person, so it comes last, where it can't hold up a Run all.
  return [...converted, markdown(prose.YOUR_TURN), typescript(prose.TALK)];
}

/**
 * Colab shows no embedded SVG in text and follows no relative link, so on GitHub each becomes an
 * address on the edition's branch. A link to a lesson of the same notebook becomes plain text.
 */
function relinked(text: string, from: string, repository?: string): string {
  const github = githubName(repository);
  const address = (path: string) => {
    if (path.endsWith(".ipynb")) return openLinks(path, repository)?.colab ?? editionName(path);
    if (!github) return path;
    return path.endsWith(".md")
      ? `https://github.com/${github}/blob/${EDITION_BRANCH}/${path}`
      : `https://raw.githubusercontent.com/${github}/${EDITION_BRANCH}/${path}`;
  };
  return text.replace(
    /\[([^\]]+)\]\(([\w/]+\.(?:ipynb|md|svg))\)/g,
    (_, words, path) => editionName(path) === from ? words : `[${words}](${address(path)})`,
  );
}

function notebookOf(name: string, lessons: string[], repository?: string): object {
  const [opening, ...rest] = lessons.flatMap(cellsOf);
  const needsModel = name !== FLOW && /needs\s+the\s+finished\s+job/.test(opening.source);
  const ownsProject = name !== FLOW && !needsModel;
  const github = githubName(repository);
  const savedRun = github
    ? `[the saved run](https://github.com/${github}/blob/HEAD/notebooks/${lessons[0]})`
    : "the saved run";
  const notes = [
    prose.HOW_TO_RUN,
    `The text speaks of **${savedRun}**: the repository's own copy, with the outputs of a real run.`,
    ...ownsProject ? [] : [prose.ON_A_GPU],
  ];
  const start = [
    markdown(notes.join("\n\n")),
    setUpCell(name, ownsProject, repository),
    ...needsModel ? [markdown(prose.NEEDS_A_MODEL), typescript(prose.TRAIN_IF_NEEDED)] : [],
  ];
  const cells = [...start, opening, ...rest].map((cell, at) => ({
    ...cell,
    id: `cell-${at}`,
    source: cell.cell_type === "code" ? cell.source : relinked(cell.source, name, repository),
  }));
  const metadata = {
    kernelspec: { name: "python3", display_name: "Python 3", language: "python" },
    accelerator: "GPU",
    colab: { gpuType: "T4", toc_visible: true },
  };
  return { cells, metadata, nbformat: 4, nbformat_minor: 5 };
}

/** Gives the notebooks' names. With no repository, each asks its reader for the git URL. */
export async function writeEdition(
  folder: string,
  repository = repositoryUrl(),
): Promise<string[]> {
  if (/^https?:\/\/[^/]*@/.test(repository ?? "")) {
    throw new TooltutorError("The repository's URL holds a login, which every reader would see.");
  }
  if (resolve(folder) === packagePath("notebooks")) {
    throw new TooltutorError(`${folder} holds the lessons themselves. Name another folder.`);
  }
  const named = (...patterns: string[]) =>
    globSync(patterns, { cwd: packagePath("notebooks") }).sort();
  const notebooks = Map.groupBy(named("*.ipynb"), editionName);
  for (const [name, lessons] of notebooks) {
    const json = JSON.stringify(notebookOf(name, lessons, repository), null, 1);
    await writeText(join(folder, name), `${json}\n`);
  }
  for (const name of named("glossary.md", "solutions/*", "pictures/*")) {
    await writeText(join(folder, name), relinked(read(name), name, repository));
  }
  return [...notebooks.keys()];
}

if (import.meta.main) {
  const [folder = "dist/colab", repository] = Deno.args;
  console.log(`Wrote ${(await writeEdition(folder, repository)).length} notebooks to ${folder}.`);
}
