/// <reference lib="dom" />
/** The model page's controls. A model's words are only ever set as text. */
import type { Place, Progress } from "../../lib/app/types.d.ts";
import type { Report, Request, Turn } from "./messages.ts";

const LABELS: Record<Turn, string> = {
  question: "You",
  call: "Model calls",
  result: "Tool returns",
  answer: "Model",
  problem: "Problem",
};
const CURE = "Check your connection and try again, or choose a folder.";

const find = <E extends HTMLElement>(id: string) => document.getElementById(id) as E;
const [sources, asking] = ["sources", "asking"].map(find<HTMLFieldSetElement>);
const [folder, question] = ["folder", "question"].map(find<HTMLInputElement>);
const [status, turns] = ["status", "turns"].map(find);
const [form, bar] = [find<HTMLFormElement>("form"), find<HTMLProgressElement>("progress")];

const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
/** The request that the worker is busy with. */
let pending: Request | undefined;
/** Stands for the model's next turn while it is being written. */
const draft = turnOf("answer", "");

function turnOf(turn: Turn, text: string): HTMLElement {
  const row = Object.assign(document.createElement("div"), { className: `turn ${turn}` });
  row.append(
    Object.assign(document.createElement("b"), { textContent: LABELS[turn] }),
    Object.assign(document.createElement("span"), { textContent: text }),
  );
  return row;
}

function say(text: string, isError = false): void {
  status.textContent = text;
  status.className = isError ? "turn problem" : "";
}

function showDraft(text: string): void {
  draft.lastChild!.textContent = `${text}…`;
}

function showTurn(turn: Turn, text: string): void {
  draft.before(turnOf(turn, text));
  showDraft("");
  draft.scrollIntoView({ block: "nearest" });
}

function showProgress({ file, loaded, total }: Progress): void {
  if (total && loaded < total) Object.assign(bar, { max: total, value: loaded });
  else bar.removeAttribute("value");
  const megabytes = (bytes: number) => Math.ceil(bytes / 1e6);
  const size = total ? ` of ${megabytes(total)}` : "";
  say(
    loaded === total ? "Loading the model…" : `Downloading ${file}: ${megabytes(loaded)}${size} MB`,
  );
}

function finish(hasModel: boolean, error?: string): void {
  [sources.disabled, asking.disabled, bar.hidden] = [false, !hasModel, true];
  if (pending && "question" in pending) {
    if (error) showTurn("problem", error);
    draft.remove();
  } else if (error) say(typeof pending?.place === "string" ? `${error}\n${CURE}` : error, true);
  else say(hasModel ? "The model is ready." : "No model is loaded yet.");
  if (hasModel) question.focus({ preventScroll: true });
}

function send(request: Request): void {
  sources.disabled = asking.disabled = true;
  worker.postMessage(pending = request);
}

function load(place: Place): void {
  say("Loading the model…");
  bar.removeAttribute("value");
  bar.hidden = false;
  send({ place });
}

worker.onmessage = ({ data }: MessageEvent<Report>) => {
  if (data.type === "progress") showProgress(data.progress);
  else if (data.type === "draft") showDraft(data.text);
  else if (data.type === "turn") showTurn(data.turn, data.text);
  else finish(data.hasModel, data.error);
};
worker.onerror = () =>
  say("The model's script can't run. Reload the page, or try a newer browser.", true);

const download = find<HTMLButtonElement>("download");
download?.addEventListener("click", () => load(download.value));

find("choose").onclick = () => folder.click();
folder.onchange = () => {
  load(new Map([...folder.files!].map((file) => [file.webkitRelativePath, file])));
  folder.value = ""; // so that the same folder can be chosen again, after a new export
};

form.onsubmit = (event) => {
  event.preventDefault();
  const text = question.value.trim();
  if (!text) return;
  // The newest conversation goes first, next to the form.
  const conversation = document.createElement("section");
  conversation.append(draft);
  turns.prepend(conversation);
  showTurn("question", text);
  send({ question: text });
  form.reset();
};

for (const example of form.querySelectorAll<HTMLButtonElement>(".example")) {
  example.onclick = () => {
    question.value = example.textContent!;
    form.requestSubmit();
  };
}
