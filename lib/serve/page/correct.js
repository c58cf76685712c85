// @ts-check
/** @import { Message, Tool } from "./api.js" */
import { request } from "./api.js";
import { byId, make, messageOf } from "./dom.js";

const dialog = byId("dialog", HTMLDialogElement);
const kind = byId("kind", HTMLSelectElement);
const tool = byId("tool", HTMLSelectElement);
const answer = byId("answer", HTMLTextAreaElement);
const callArguments = byId("arguments", HTMLTextAreaElement);
const keepEarlier = byId("earlier", HTMLInputElement);
const fault = byId("fault", HTMLElement);

byId("cancel", HTMLElement).onclick = () => dialog.close();
kind.onchange = showFields;

function showFields() {
  byId("answer-field", HTMLElement).hidden = kind.value === "call";
  byId("call-fields", HTMLElement).hidden = kind.value !== "call";
}

/**
 * Fills the form with what the model did.
 * @param {Message[]} written
 * @param {Tool[]} tools
 */
function fill(written, tools) {
  const made = written[0].tool_calls?.[0].function;
  kind.replaceChildren(
    ...made ? [make("option", { value: "after" }, "Answer from these results")] : [],
    make("option", { value: "direct" }, "Answer with no call"),
    ...tools.length ? [make("option", { value: "call" }, "Call a tool")] : [],
  );
  answer.value = written.at(-1)?.content ?? "";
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
  fault.textContent = "";
}

/**
 * The corrected messages, read from the form.
 * @param {Message[]} written
 * @returns {Message[]}
 */
function corrected(written) {
  if (kind.value === "call") {
    const call = {
      id: "corrected",
      function: { name: tool.value, arguments: callArguments.value },
    };
    return [{ role: "assistant", content: null, tool_calls: [call] }];
  }
  const steps = kind.value === "after" ? written.slice(0, -1) : [];
  return [...steps, { role: "assistant", content: answer.value.trim() }];
}

/**
 * Asks for the right reply and saves it.
 * @param {{ model: string, earlier: Message[], asked: Message, written: Message[] }} exchange
 * @param {Tool[]} tools
 * @param {(written: Message[], note: string) => void} onSaved
 */
export function correct({ model, earlier, asked, written }, tools, onSaved) {
  fill(written, tools);
  byId("asked", HTMLElement).textContent = asked.content;
  byId("earlier-field", HTMLElement).hidden = !earlier.length;
  keepEarlier.checked = true;
  byId("correction", HTMLFormElement).onsubmit = async (event) => {
    event.preventDefault();
    const right = corrected(written);
    const messages = [...keepEarlier.checked ? earlier : [], asked, ...right];
    try {
      const saved = await (await request("tooltutor/corrections", { model, messages })).json();
      const next = saved.in_training
        ? "The next tt train will use it."
        : "To train on it, list that file under data.more_traces.";
      dialog.close();
      onSaved(right, `${saved.replaced ? "Replaced" : "Saved"} in ${saved.file}. ${next}`);
    } catch (error) {
      fault.textContent = messageOf(error);
    }
  };
  dialog.showModal();
}
