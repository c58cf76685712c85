import type { Command } from "commander";
import { openProject } from "../config/project.ts";
import { interruptible } from "../display/interrupt.ts";
import { doctor } from "../trainer/doctor.ts";
import { merge } from "../trainer/merge.ts";
import { addAnnotate } from "./annotate.ts";
import { addChat } from "./chat.ts";
import { addConvert } from "./convert.ts";
import { addCorrections } from "./corrections.ts";
import { defaultCoursePath, prepareCourse, startLab } from "./course.ts";
import { demo } from "./demo.ts";
import { addEval } from "./eval.ts";
import { addExport } from "./export.ts";
import { addGenerate } from "./generate.ts";
import { addImprove } from "./improve.ts";
import { addInit, addProjectOptions } from "./init.ts";
import { addInspect } from "./inspect.ts";
import { addCancel, addJobs } from "./jobs.ts";
import { rootCommand } from "./run.ts";
import { addServe } from "./serve.ts";
import { jsonCommand, print } from "./json.ts";
import { optionalProject, projectCommand } from "./shared.ts";
import { addTrain } from "./train.ts";
import { addValidate } from "./validate.ts";

export function program(): Command {
  const tt = rootCommand();

  addInit(tt);

  addProjectOptions(jsonCommand(tt, "demo", "run the whole flow"), "work/demo")
    .action(async ({ json, path, preset }) => print(json, await demo(path, preset, json), []));

  addProjectOptions(
    tt.command("lab").description("open the course in JupyterLab"),
    defaultCoursePath(),
  )
    .argument("[jupyter-options...]", "passed on to JupyterLab")
    .allowUnknownOption()
    .action(async (extra, { path, preset }) => {
      await prepareCourse(path, preset);
      const lab = await startLab(path, extra);
      for (const signal of ["SIGTERM", "SIGHUP"] as const) {
        Deno.addSignalListener(signal, () => lab.kill(signal));
      }
      // Ctrl-C is JupyterLab's to answer.
      Deno.exitCode = (await interruptible(() => lab.status)).code;
    });

  projectCommand(tt, "doctor", "say what this machine can train")
    .action(async ({ json, config }) => {
      const checkup = await doctor(await optionalProject(config));
      print(json, checkup, [checkup]);
    });

  addValidate(tt);
  addGenerate(tt);
  addInspect(tt);
  addConvert(tt);
  addTrain(tt);
  addImprove(tt);
  addJobs(tt);
  addCancel(tt);

  projectCommand(tt, "merge", "fold the adapter into the base model")
    .action(async ({ json, config }) => {
      const merged = await merge(await openProject({ config }));
      const { origin: _, ...record } = merged.record;
      print(json, { folder: merged.folder, host: merged.host, ...record }, [merged]);
    });

  addEval(tt);
  addExport(tt);
  addChat(tt);
  addServe(tt);
  addCorrections(tt);
  addAnnotate(tt);

  return tt;
}
