import cliProgress from "cli-progress";
import { html } from "./html.ts";
import { inNotebook, LiveOutput } from "./output.ts";
import { View } from "./view.ts";

const NOTEBOOK_FRAME_MS = 250;

/** A progress bar, in the cell or on standard error. */
export class Progress {
  readonly #live = new LiveOutput();
  readonly #bar?: cliProgress.SingleBar;
  readonly #showsAt: number;
  #done = 0;
  #detail = "";
  #drawnAt = 0;

  /** Work that is usually quick shows no bar for its first `quietSeconds`. */
  constructor(readonly label: string, readonly total: number, { quietSeconds = 0 } = {}) {
    this.#showsAt = Date.now() + 1000 * quietSeconds;
    if (inNotebook()) return;
    this.#bar = new cliProgress.SingleBar({
      format: "{label} {bar} {value}/{total} {detail}",
      barsize: 20,
      noTTYOutput: true,
      notTTYSchedule: 15_000,
      linewrap: true,
    }, cliProgress.Presets.shades_classic);
  }

  update(done: number, detail = ""): void {
    this.#done = done;
    this.#detail = detail;
    if (Date.now() < this.#showsAt) return;
    if (this.#bar?.isActive) this.#bar.update(done, { detail });
    else this.#bar?.start(this.total, done, { label: this.label, detail });
    if (Date.now() - this.#drawnAt > NOTEBOOK_FRAME_MS) this.#draw();
  }

  #draw(): Promise<void> {
    this.#drawnAt = Date.now();
    const text = `${this.label} ${this.#done}/${this.total} ${this.#detail}`;
    const bar = html`<progress value="${this.#done}" max="${this.total}"></progress>`;
    return this.#live.update(() => new View(text, html`${bar} ${text}`));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#bar?.stop();
    if (Date.now() >= this.#showsAt) await this.#draw();
  }
}
