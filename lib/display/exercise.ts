import { html, tag, TINT } from "./html.ts";
import { View } from "./view.ts";

/** Marks an exercise. A claim that is false or throws is shown as unmet, and the lesson goes on. */
export async function check(
  claims: Record<string, () => boolean | Promise<boolean>>,
): Promise<View> {
  const marks: { met: boolean; text: string }[] = [];
  for (const [claim, holds] of Object.entries(claims)) {
    try {
      const met = await holds() === true;
      marks.push({ met, text: `${met ? "✓" : "✗"} ${claim}` });
    } catch (error) {
      marks.push({ met: false, text: `✗ ${claim} (${Object(error).message ?? error})` });
    }
  }
  const verdict = marks.length && marks.every(({ met }) => met) ? "Solved." : "Not solved yet.";
  const lines = marks.map(({ met, text }) =>
    tag("div", `margin:3px 0;padding:3px 8px;background:${met ? TINT.green : TINT.amber}`, text)
  );
  const text = [verdict, ...marks.map((mark) => mark.text)].join("\n");
  return new View(text, html`${tag("b", "", verdict)}${lines}`);
}
