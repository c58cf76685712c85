import type { Command } from "commander";
import { openProject } from "../config/project.ts";
import {
  CORRECTIONS_FILE,
  overviewOf,
  readCorrections,
  removeCorrections,
  REMOVED_FILE,
} from "../data/corrections.ts";
import { prose } from "../display/view.ts";
import { print } from "./json.ts";
import { projectCommand } from "./shared.ts";

export function addCorrections(tt: Command): void {
  const group = tt.command("corrections").description("list or remove replies corrected in chat");

  projectCommand(group, "list", "show what each one teaches (the default)", { isDefault: true })
    .action(async ({ json, config }) => {
      const project = await openProject({ config });
      const file = project.path(CORRECTIONS_FILE);
      const corrections = (await readCorrections(project)).map(overviewOf);
      const rows = corrections.map(({ id, model, question, reply, problem }) =>
        [`\n${id}${model && ` (${model})`}`, `> ${question}`, reply, problem].filter(Boolean)
      );
      const heading = corrections.length
        ? `Corrections in ${file}: ${corrections.length}. \`tt corrections remove ID\` removes one.`
        : 'There are no corrections. Make one with "Correct this…" on the page of `tt serve`.';
      print(json, { file, corrections }, [prose([heading, ...rows.flat().map(String)])]);
    });

  projectCommand(group, "remove", `move corrections to ${REMOVED_FILE}`)
    .argument("<id...>", "as the list gives them")
    .action(async (ids: string[], { json, config }) => {
      const project = await openProject({ config });
      const { removed, traces } = await removeCorrections(project, ids);
      print(json, { removed, traces }, [
        `Moved ${removed} to ${project.path(REMOVED_FILE)}, which leaves ${traces}. ` +
        "A model that has learned one keeps it until you train again.",
      ]);
    });
}
