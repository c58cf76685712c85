// @ts-check
/** @import { Tool } from "./api.js" */
/** @import { Correction, Exchange, Reply, Run } from "./history.js" */
import { access, request, streamTurn } from "./api.js";
import { drawCard } from "./card.js";
import { correct } from "./correct.js";
import { byId, make, messageOf } from "./dom.js";
import { chat, historyBefore, newRun, storeChat } from "./history.js";
import { listSaved, savedEvents } from "./saved.js";

const [model, beside] = [byId("model", HTMLSelectElement), byId("beside", HTMLSelectElement)];
const [send, stop] = [byId("send", HTMLButtonElement), byId("stop", HTMLButtonElement)];
const [composer, unlock] = [byId("composer", HTMLFormElement), byId("unlock", HTMLFormElement)];
const [log, notice] = [byId("log", HTMLElement), byId("notice", HTMLElement)];
const [scroller, trouble] = [byId("scroller", HTMLElement), byId("trouble", HTMLElement)];
const input = byId("message", HTMLTextAreaElement);
const DOUBLE_CLICK_MS = 500;

/** @type {Tool[]} */
let tools = [];
/** @type {Set<AbortController>} */
const running = new Set();
/** @type {WeakMap<Reply, () => void>} */
const redraw = new WeakMap();

/**
 * Follows the end of the log, unless the reader has scrolled away from it.
 * @param {() => void} change
 */
function keepingEndInView(change) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

function remember() {
  chat.typed = input.value;
  if (!storeChat()) trouble.textContent = "This browser can't store the chat. A reload ends it.";
}

function showButtons() {
  if (!running.size && document.activeElement === stop) input.focus();
  // Stop takes the place of Send, where the second click of a double click would land on it.
  if (running.size && stop.hidden) {
    stop.disabled = true;
    setTimeout(() => stop.disabled = false, DOUBLE_CLICK_MS);
  }
  [send.hidden, stop.hidden] = [running.size > 0, !running.size];
}

function stopAll() {
  for (const controller of running) controller.abort();
}

/**
 * Streams a model's reply into `run`.
 * @param {Exchange} exchange
 * @param {Reply} reply
 * @param {Run} run
 * @param {object} [tooltutor] The request's field of that name.
 */
async function stream(exchange, reply, run, tooltutor) {
  const controller = new AbortController();
  running.add(controller);
  showButtons();
  try {
    const messages = [...historyBefore(reply.model, exchange), exchange.asked];
    const body = { model: reply.model, messages, tooltutor };
    for await (const progress of streamTurn(body, controller.signal)) {
      Object.assign(run, progress);
      redraw.get(reply)?.();
    }
    run.state = "done";
  } catch (error) {
    if (controller.signal.aborted) run.state = "stopped";
    else [run.state, run.error] = ["failed", messageOf(error)];
    if (error instanceof Error && error.cause === 401) unlock.hidden = false;
  }
  running.delete(controller);
  showButtons();
  redraw.get(reply)?.();
  remember();
}

/**
 * @param {Exchange} exchange
 * @param {Reply} reply
 * @param {Correction} correction
 */
function applyCorrection(exchange, reply, correction) {
  for (const other of chat.exchanges.flatMap(({ replies }) => replies)) {
    if (other.correction?.id === correction.id) setCorrection(other, undefined);
  }
  if (correction.kind === "call") correction.run = newRun();
  setCorrection(reply, correction);
  listSaved();
  if (correction.run?.state !== "running") return;
  const first_call = correction.messages[0].tool_calls?.[0].function;
  stream(exchange, reply, correction.run, { first_call });
}

/**
 * @param {Reply} reply
 * @param {Correction | undefined} correction
 */
function setCorrection(reply, correction) {
  reply.correction = correction;
  redraw.get(reply)?.();
  remember();
}

/** @param {Exchange} exchange */
function exchangeElement(exchange) {
  const cards = exchange.replies.map((reply) => {
    const onclick = () =>
      correct(exchange, reply, tools, (saved) => applyCorrection(exchange, reply, saved));
    const button = make("button", { onclick }, "Correct this…");
    const card = make("article", { ariaLabel: reply.model }, button);
    redraw.set(reply, () => keepingEndInView(() => drawCard(card, reply, button)));
    drawCard(card, reply, button);
    return card;
  });
  const asked = make("p", { className: "user" }, exchange.asked.content ?? "");
  return make("div", {}, asked, make("div", { className: "replies" }, ...cards));
}

function drawChat() {
  log.replaceChildren(...chat.exchanges.map(exchangeElement));
  notice.hidden = chat.exchanges.length > 0;
  scroller.scrollTop = scroller.scrollHeight;
}

composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  const typed = input.value;
  if (!typed.trim() || running.size || send.disabled) return;
  const names = [...new Set([model.value, beside.value])].filter(Boolean);
  const replies = names.map((name) => ({ model: name, run: newRun() }));
  const exchange = { asked: { role: "user", content: typed.trim() }, replies };
  chat.exchanges.push(exchange);
  log.append(exchangeElement(exchange));
  [input.value, trouble.textContent, notice.hidden] = ["", "", true];
  scroller.scrollTop = scroller.scrollHeight;
  input.focus();
  remember();
  await Promise.all(replies.map((reply) => stream(exchange, reply, reply.run)));
  if (replies.some(({ run }) => run.state !== "failed")) return;
  // No model replied, so the message goes back to the box. What a tool did stays on show.
  input.value = [typed, input.value].filter(Boolean).join("\n");
  if (replies.every(({ run }) => !run.turn.messages.length)) {
    chat.exchanges = chat.exchanges.filter((other) => other !== exchange);
    trouble.textContent = [...new Set(replies.map(({ run }) => run.error))].join("\n");
    drawChat();
  }
  remember();
});

input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});
stop.onclick = stopAll;
document.onkeydown = ({ key }) => {
  if (key === "Escape" && !document.querySelector("dialog[open]")) stopAll();
};
// A double click counts once, since another button may by then be under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !(event.target instanceof HTMLButtonElement)) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
addEventListener("beforeunload", stopAll); // or the lost connection would count as a failure
addEventListener("pagehide", remember);
model.onchange = beside.onchange = () => [chat.model, chat.beside] = [model.value, beside.value];
byId("reset", HTMLElement).onclick = () => {
  stopAll();
  [chat.exchanges, trouble.textContent] = [[], ""];
  drawChat();
  remember();
  input.focus();
};
savedEvents.addEventListener("listed", (event) => {
  const ids = /** @type {CustomEvent<string[]>} */ (event).detail;
  for (const reply of chat.exchanges.flatMap(({ replies }) => replies)) {
    if (reply.correction && !ids.includes(reply.correction.id)) setCorrection(reply, undefined);
  }
});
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
    const options = (/** @type {string | undefined} */ chosen) =>
      data.map(({ id }) => make("option", { value: id, selected: id === chosen }, id));
    model.replaceChildren(...options(chat.model));
    beside.replaceChildren(make("option", { value: "" }, "nothing"), ...options(chat.beside));
    const names = tools.map((tool) => tool.name).join(", ") || "none";
    notice.textContent = `Tools: ${names}.\nA model's first reply waits for it to load.`;
    [unlock.hidden, send.disabled, trouble.textContent] = [true, false, ""];
    drawChat();
    if (self === top) input.focus(); // in a notebook, the keyboard stays with the cells
    await listSaved();
  } catch (error) {
    const isLocked = error instanceof Error && error.cause === 401;
    if (isLocked) unlock.hidden = false;
    const aboutToken = access.token && "That is not the token.";
    [notice.textContent, notice.hidden] = [isLocked ? aboutToken : messageOf(error), false];
  }
}

input.value = chat.typed;
connect();
