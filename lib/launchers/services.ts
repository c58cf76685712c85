import { ColabLauncher } from "./colab.ts";
import { HfLauncher } from "./hf.ts";
import { KaggleLauncher } from "./kaggle.ts";
import type { Launcher } from "./launcher.ts";
import type { Run } from "./run.ts";
import { SshLauncher } from "./ssh.ts";

const SERVICES: Record<string, new (run: Run) => Launcher> = {
  ssh: SshLauncher,
  hf: HfLauncher,
  colab: ColabLauncher,
  kaggle: KaggleLauncher,
};

export function launcherOf(run: Run): Launcher {
  return new SERVICES[run.record.launcher.type](run);
}
