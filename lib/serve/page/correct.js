// @ts-check
/** @import { Message, Tool } from "./api.js" */
/** @import { Correction, Exchange, Reply } from "./history.js" */
import { request } from "./api.js";
import { byId, make, messageOf } from "./dom.js";
import { historyBefore } from "./history.js";

const dialog = byId("dialog", HTMLDialogElement);
const kind = byId("kind", HTMLSelectElement);
const tool = byId("tool", HTMLSelectElement);
const answer = byId("answer", HTMLTextAreaElement);
const callArguments = byId("arguments", HTMLTextAreaElement);
const keepEarlier = byId("earlier", HTMLInputElement);
const save = byId("save", HTMLButtonElement);
const fault = byId("fault", HTMLElement);

byId("cancel", HTMLElement).onclick = () => dialog.close();
kind.onchange = showFields;

function showFields() {
  byId("answer-field", HTMLElement).hidden = kind.value === "call";
  byId("call-fields", HTMLElement).hidden = kind.value !== "call";
}

/**
 * The calls and results that an answer may follow: the user's own call, or else the model's.
 * @param {Reply} reply
 */
function stepsOf({ run, correction }) {
  const { messages } = (correction?.run ?? run).turn;
  const steps = messages.slice(0, messages.findLastIndex(({ role }) => role === "tool") + 1);
  return steps.map((step, at) => correction?.run && at === 0 ? { ...step, weight: 1 } : step);
}

/**
 * Fills the form with the user's correction, or else with what the model did.
 * @param {Reply} reply
 * @param {Tool[]} tools
 */
function fill(reply, tools) {
  const { run, correction } = reply;
  const written = correction?.messages ?? run.turn.messages;
  const made = written[0]?.tool_calls?.[0].function;
  const kinds = [
    ...stepsOf(reply).length ? [["after", "Answer from these results"]] : [],
    ["direct", "Answer with no call"],
    ...tools.length ? [["call", "Call a tool"]] : [],
  ];
  kind.replaceChildren(
    ...kinds.map(([value, name]) =>
      make("option", { value, selected: value === correction?.kind }, name)
    ),
  );
  const last = written.at(-1)?.content ?? correction?.run?.turn.messages.at(-1)?.content;
  answer.value = last ?? "";
  tool.replaceChildren(
    ...tools.map(({ name }) => make("option", { selected: name === made?.name }, name)),
  );
  const suggestArguments = tool.onchange = () => {
    const required = tools[tool.selectedIndex]?.parameters.required ?? [];
    const blank = JSON.stringify(Object.fromEntries(required.map((name) => [name, ""])));
    callArguments.value = tool.value === made?.name ? made.arguments : blank;
  };
  suggestArguments();
  showFields();
  keepEarlier.checked = correction?.keepsEarlier ?? true;
  fault.textContent = "";
}

/**
 * The corrected messages, read from the form. Those that the user wrote have the weight 1.
 * @param {Reply} reply
 * @returns {Message[]}
 */
function corrected(reply) {
  if (kind.value === "call") {
    const call = {
      id: "corrected",
      function: { name: tool.value, arguments: callArguments.value },
    };
    return [{ role: "assistant", content: null, tool_calls: [call], weight: 1 }];
  }
  const steps = kind.value === "after" ? stepsOf(reply) : [];
  return [...steps, { role: "assistant", content: answer.value.trim(), weight: 1 }];
}

/**
 * @param {Exchange} exchange
 * @param {Reply} reply
 * @returns {Promise<Correction>}
 */
async function saveForm(exchange, reply) {
  const { model, correction: before } = reply;
  const [messages, keepsEarlier] = [corrected(reply), keepEarlier.checked];
  const chosen = /** @type {Correction["kind"]} */ (kind.value);
  const earlier = keepsEarlier ? historyBefore(model, exchange) : [];
  const body = { model, messages: [...earlier, exchange.asked, ...messages], replaces: before?.id };
  const saved = await (await request("tooltutor/corrections", body)).json();
  const note = `Saved in ${saved.file}${saved.replaced ? ", in place of an earlier one" : ""}. ` +
    `The next tt train${saved.in_training ? "" : " --method sft"} will learn it.`;
  const run = chosen === "after" ? before?.run : undefined;
  return { id: saved.id, kind: chosen, messages, keepsEarlier, note, run };
}

/**
 * Asks for the right reply and saves it.
 * @param {Exchange} exchange
 * @param {Reply} reply
 * @param {Tool[]} tools
 * @param {(correction: Correction) => void} onSaved
 */
export function correct(exchange, reply, tools, onSaved) {
  fill(reply, tools);
  byId("asked", HTMLElement).textContent = exchange.asked.content;
  byId("earlier-field", HTMLElement).hidden = !historyBefore(reply.model, exchange).length;
  byId("correction", HTMLFormElement).onsubmit = async (event) => {
    event.preventDefault();
    save.disabled = true;
    try {
      const correction = await saveForm(exchange, reply);
      dialog.close();
      onSaved(correction);
    } catch (error) {
      fault.textContent = messageOf(error);
    }
    save.disabled = false;
  };
  dialog.showModal();
}
