import { tag, TINT } from "./html.ts";
import { printable, View } from "./view.ts";

export function inNotebook(): boolean {
  try {
    return typeof Deno.jupyter.broadcast === "function";
  } catch {
    return false; // outside a kernel, reading Deno.jupyter throws
  }
}

/** A notebook output that is redrawn in place. Outside a notebook it draws nothing. */
export class LiveOutput {
  readonly #id = crypto.randomUUID();
  #shown = false;
  #pending?: () => View;
  #drawing = Promise.resolve();

  /** Frames that come faster than they are drawn are skipped. Await the last one. */
  update(frame: () => View): Promise<void> {
    if (!inNotebook()) return this.#drawing;
    this.#pending = frame;
    return this.#drawing = this.#drawing.then(async () => {
      const view = this.#pending?.();
      this.#pending = undefined;
      if (!view) return;
      await Deno.jupyter.broadcast(this.#shown ? "update_display_data" : "display_data", {
        data: await view.bundle(),
        metadata: {},
        transient: { display_id: this.#id },
      });
      this.#shown = true;
    });
  }
}

/** Shows a notice in the cell, or on standard error so that standard output holds only results. */
export async function announce(message: string): Promise<void> {
  if (!inNotebook()) return console.error(printable(message));
  const style = `padding:4px 8px;white-space:pre-wrap;background:${TINT.amber}`;
  await new LiveOutput().update(() => new View(message, tag("div", style, message)));
}
