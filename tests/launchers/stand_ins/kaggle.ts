import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "../../helpers.ts";
import { commandOnPath, Machine, PYTHON, serve } from "./common.ts";

export const KAGGLE_KEY = "kaggle-key-that-must-not-leak";

/** The real `kaggle` command, pointed at a loopback server that runs what is pushed. */
export function kaggle() {
  const root = tempDir();
  const [blobs, datasets, kernels, pushes] = [new Map(), new Map(), new Map(), []];
  const faults = { down: false, push: undefined, liveLog: true };
  const forbidden = () => new Response("", { status: 403 });
  const kernelOf = ({ userName, kernelSlug }) => kernels.get(`${userName}/${kernelSlug}`);

  function start(push) {
    const disk = join(root, `machine-${pushes.length}`), cwd = join(disk, "kaggle/working");
    Deno.mkdirSync(cwd, { recursive: true });
    const ready = push.datasetDataSources.filter((name) => datasets.get(name)?.looks > 1);
    for (const name of ready) {
      const input = join(disk, "kaggle/input/datasets", name);
      Deno.mkdirSync(input, { recursive: true });
      for (const { token } of datasets.get(name).files) {
        Deno.writeFileSync(join(input, token), blobs.get(token));
      }
    }
    Deno.writeTextFileSync(join(disk, "script.py"), push.text);
    const machine = new Machine(disk, [PYTHON, join(disk, "script.py")], { cwd });
    kernels.set(push.slug, { machine, cwd });
    const invalidDatasetSources = push.datasetDataSources.filter((name) => !ready.includes(name));
    return { versionNumber: 1, url: server.url, invalidDatasetSources };
  }

  const methods = {
    StartBlobUpload: ({ name }) => ({ token: name, createUrl: `${server.url}/blob/${name}` }),
    CreateDataset({ ownerSlug, slug, files, isPrivate }) {
      if (isPrivate) datasets.set(`${ownerSlug}/${slug}`, { files, looks: 0 });
      return { status: "ok", url: server.url };
    },
    GetDatasetStatus({ ownerSlug, datasetSlug }) {
      const dataset = datasets.get(`${ownerSlug}/${datasetSlug}`);
      return dataset && { status: dataset.looks++ ? "READY" : "BLOBS_RECEIVED" };
    },
    DeleteDataset: ({ ownerSlug, datasetSlug }) =>
      datasets.delete(`${ownerSlug}/${datasetSlug}`) && {},
    SaveKernel(push) {
      pushes.push(push);
      return (faults.push ?? ((usual) => usual()))(() => start(push));
    },
    GetKernelSessionStatus(request) {
      const machine = kernelOf(request)?.machine;
      return machine &&
        { status: machine.running ? "RUNNING" : machine.code ? "ERROR" : "COMPLETE" };
    },
    ListKernelSessionOutput(request) {
      const { machine, cwd } = kernelOf(request);
      const url = (name) => `${server.url}/file?${new URLSearchParams({ path: join(cwd, name) })}`;
      const names = machine.running ? [] : readdirSync(cwd);
      return { files: names.map((fileName) => ({ fileName, url: url(fileName) })) };
    },
    async DeleteKernel(request) {
      await kernelOf(request)?.machine.kill();
      return kernels.delete(`${request.userName}/${request.kernelSlug}`) && {};
    },
  };

  const server = serve(async (request) => {
    const { pathname, searchParams } = new URL(request.url);
    const last = pathname.split("/").at(-1);
    if (faults.down) return new Response("", { status: 503 });
    if (pathname.startsWith("/blob/")) {
      blobs.set(last, await request.bytes());
      return new Response("");
    }
    if (pathname === "/file" && existsSync(searchParams.get("path"))) {
      return new Response(Deno.readFileSync(searchParams.get("path")));
    }
    if (pathname.includes("/logs/stream/")) {
      const machine = faults.liveLog && kernels.get(`student/${last}`)?.machine;
      if (!machine) return forbidden();
      return machine.stream(
        (line) => ({ data: `${line}\n` }),
        () => faults.down,
        "data: END_OF_LOG\n\n",
      );
    }
    const reply = await methods[last](await request.json());
    return reply instanceof Response ? reply : reply ? Response.json(reply) : forbidden();
  });

  const cli = commandOnPath(
    "kaggle",
    `sys.path.pop(0)
from kagglesdk import kaggle_env
for name in kaggle_env.KaggleEnv:
    kaggle_env._env_to_endpoint[name] = "${server.url}"
from kaggle.cli import main
main()`,
  );
  return {
    root,
    cli,
    faults,
    pushes,
    settings: { type: "kaggle" },
    env: { PATH: cli.PATH, KAGGLE_USERNAME: "student", KAGGLE_KEY, KAGGLE_API_TOKEN: "" },
    started: () => pushes.length,
    held: () => kernels.size || datasets.size,
    outage: (on) => faults.down = on,
    async [Symbol.asyncDispose]() {
      for (const { machine } of kernels.values()) await machine.kill();
      await server.close();
    },
  };
}
