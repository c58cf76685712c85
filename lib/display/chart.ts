import type { TopLevelSpec } from "vega-lite";
import { type MimeBundle, View } from "./view.ts";

class Chart extends View {
  constructor(title: string, readonly spec: object) {
    super(`[Chart: ${title}]`);
  }

  /** JupyterLab draws the v5 spec; GitHub and other static viewers show the SVG. */
  override async bundle(): Promise<MimeBundle> {
    const [vega, { compile }] = await Promise.all([import("vega"), import("vega-lite")]);
    const { spec } = compile(structuredClone(this.spec) as TopLevelSpec);
    const drawing = new vega.View(vega.parse(spec), { renderer: "none" });
    const svg = await drawing.toSVG();
    drawing.finalize();
    return {
      "application/vnd.vegalite.v5+json": this.spec,
      "image/svg+xml": svg,
      "text/plain": this.toString(),
    };
  }
}

/** A Vega-Lite chart of `rows`. `spec` holds the mark and the encoding. */
export function chart(title: string, rows: object[], spec: object): View {
  return new Chart(title, { title, width: 520, height: 240, data: { values: rows }, ...spec });
}
