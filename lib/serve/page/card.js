// @ts-check
/** @import { Reply, Run } from "./history.js" */
import { make } from "./dom.js";
import { messageParts, turnParts } from "./reply.js";

/** @param {Run} run */
function runParts({ turn, draft, state, error = "" }) {
  const stopped = make("p", { className: "note" }, state === "stopped" ? "Stopped." : "");
  return [...turnParts(turn, draft), stopped, make("p", { className: "problem" }, error)];
}

/**
 * Draws a reply into its card: what the model did, then the correction and what came of it.
 * @param {HTMLElement} card
 * @param {Reply} reply
 * @param {HTMLButtonElement} button Opens the form. It stays in place, and so keeps the focus.
 */
export function drawCard(card, { model, run, correction }, button) {
  const steps = (/** @type {string} */ more, /** @type {HTMLElement[]} */ parts) =>
    make("div", { className: `steps ${more}` }, ...parts);
  const parts = [make("h2", {}, model), steps(correction ? "replaced" : "", runParts(run))];
  if (correction) {
    const { messages, note, run: again } = correction;
    const mine = messages.filter(({ weight }) => weight).flatMap((turn) => messageParts(turn));
    const saved = steps("saved", [...mine, make("p", { className: "note" }, note)]);
    parts.push(Object.assign(saved, { role: "status" }));
    if (again && correction.kind === "call") {
      const turn = { ...again.turn, messages: again.turn.messages.slice(1) };
      parts.push(steps("", runParts({ ...again, turn })));
    }
  }
  const isBusy = [run, correction?.run].some((one) => one?.state === "running");
  card.ariaBusy = String(isBusy);
  button.hidden = isBusy || run.state !== "done";
  while (button.previousSibling) button.previousSibling.remove();
  button.before(...parts);
}
