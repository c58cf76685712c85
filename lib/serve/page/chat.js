// @ts-check
/** @import { Message, Tool } from "./api.js" */
import { access, request, streamTurn } from "./api.js";
import { correct } from "./correct.js";
import { byId, make, messageOf } from "./dom.js";
import { messageParts, turnParts } from "./reply.js";

const [model, beside] = [byId("model", HTMLSelectElement), byId("beside", HTMLSelectElement)];
const [send, stop] = [byId("send", HTMLButtonElement), byId("stop", HTMLButtonElement)];
const [composer, unlock] = [byId("composer", HTMLFormElement), byId("unlock", HTMLFormElement)];
const [log, notice] = [byId("log", HTMLElement), byId("notice", HTMLElement)];
const scroller = byId("scroller", HTMLElement);
const input = byId("message", HTMLTextAreaElement);

/**
 * Each model has a history of its own: one list of messages for each thing that was asked.
 * @type {Map<string, Message[][]>}
 */
const histories = new Map();
/** @type {Tool[]} */
let tools = [];
/** @type {AbortController | undefined} */
let running;

/**
 * Follows the end of the log, unless the reader has scrolled away from it.
 * @param {() => void} change
 */
function keepingEndInView(change) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

/**
 * Adds a finished reply to its model's history, where a correction can later replace it.
 * @param {string} name
 * @param {Message} asked
 * @param {Message[]} written
 */
function correctable(name, asked, written) {
  const history = histories.get(name) ?? [];
  histories.set(name, history);
  // An empty reply, or a call with no result, can't be part of the next prompt.
  const usable = (/** @type {Message[]} */ reply) => reply.at(-1)?.content ? [asked, ...reply] : [];
  const place = history.push(usable(written)) - 1;
  const saved = make("div", { className: "steps saved", role: "status", hidden: true });
  const onclick = () => {
    const earlier = history.slice(0, place).flat();
    correct({ model: name, earlier, asked, written }, tools, (right, note) => {
      history[place] = usable(right);
      const parts = messageParts(right[right.length - 1]);
      keepingEndInView(() => {
        saved.replaceChildren(...parts, make("p", { className: "note" }, note));
        saved.hidden = false;
      });
    });
  };
  return [saved, make("button", { onclick }, "Correct this…")];
}

/**
 * Streams one model's reply into `row`. One that is stopped or fails stays out of the history.
 * @param {string} name
 * @param {Message} asked
 * @param {HTMLElement} row
 * @param {AbortSignal} signal
 */
async function reply(name, asked, row, signal) {
  const steps = make("div", { className: "steps" });
  const card = make("article", { ariaLabel: name, ariaBusy: "true" }, make("h2", {}, name), steps);
  row.append(card);
  try {
    /** @type {Message[]} */
    let written = [];
    const messages = [...histories.get(name)?.flat() ?? [], asked];
    for await (const { turn, draft } of streamTurn(name, messages, signal)) {
      keepingEndInView(() => steps.replaceChildren(...turnParts(turn, draft)));
      written = turn.messages;
    }
    signal.throwIfAborted();
    keepingEndInView(() => card.append(...correctable(name, asked, written)));
  } catch (error) {
    const [className, text] = signal.aborted ? ["note", "Stopped."] : ["problem", messageOf(error)];
    keepingEndInView(() => steps.append(make("p", { className }, text)));
  }
  card.ariaBusy = "false";
}

composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  const asked = { role: "user", content: input.value.trim() };
  if (!asked.content || running || send.disabled) return;
  const { signal } = running = new AbortController();
  const row = make("div", { className: "replies" });
  log.append(make("p", { className: "user" }, asked.content), row);
  input.value = "";
  input.focus();
  [notice.hidden, send.hidden, stop.hidden] = [true, true, false];
  const names = [...new Set([model.value, beside.value])].filter(Boolean);
  const replies = names.map((name) => reply(name, asked, row, signal));
  scroller.scrollTop = scroller.scrollHeight;
  await Promise.all(replies);
  running = undefined;
  if (document.activeElement === stop) input.focus();
  [send.hidden, stop.hidden] = [false, true];
});

input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});
stop.onclick = () => running?.abort();
document.onkeydown = ({ key }) => {
  if (key === "Escape" && !document.querySelector("dialog[open]")) running?.abort();
};
byId("reset", HTMLElement).onclick = () => {
  running?.abort();
  histories.clear();
  log.replaceChildren();
  notice.hidden = false;
  input.focus();
};
unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  access.token = byId("token", HTMLInputElement).value.trim();
  connect();
});

async function connect() {
  try {
    /** @type {{ data: { id: string }[] }} */
    const { data } = await (await request("v1/models")).json();
    /** @type {{ tools: { function: Tool }[] }} */
    const offered = await (await request("tooltutor/tools")).json();
    tools = offered.tools.map((tool) => tool.function);
    const options = () => data.map(({ id }) => make("option", { value: id }, id));
    model.replaceChildren(...options());
    beside.replaceChildren(make("option", { value: "" }, "nothing"), ...options());
    const names = tools.map((tool) => tool.name).join(", ") || "none";
    notice.textContent = `Tools: ${names}.\nA model's first reply waits for it to load.`;
    [unlock.hidden, send.disabled] = [true, false];
    if (self === top) input.focus(); // in a notebook, the keyboard stays with the cells
  } catch (error) {
    const isLocked = error instanceof Error && error.cause === 401;
    if (isLocked) unlock.hidden = false;
    const aboutToken = access.token && "That is not the token.";
    notice.textContent = isLocked ? aboutToken : messageOf(error);
  }
}

connect();
