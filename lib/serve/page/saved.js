// @ts-check
/** The list of the project's corrections. */
import { request } from "./api.js";
import { byId, make, messageOf } from "./dom.js";

/** @typedef {{ id: string, model: string, question: string, reply: string, problem?: string }} Saved */

const [dialog, opener] = [byId("saved", HTMLDialogElement), byId("show-saved", HTMLElement)];
const [list, note] = [byId("saved-list", HTMLElement), byId("saved-note", HTMLElement)];

/** Fires "listed", with the ids that the file holds, each time that it is read. */
export const savedEvents = new EventTarget();

/** @param {Saved} saved */
function item({ id, model, question, reply, problem = "" }) {
  const remove = make("button", { type: "button" }, "Remove");
  remove.onclick = async () => {
    try {
      const path = `tooltutor/corrections/${encodeURIComponent(id)}`;
      const { moved_to } = await (await request(path, undefined, { method: "DELETE" })).json();
      await listSaved(`Moved to ${moved_to}.`);
    } catch (error) {
      await listSaved(messageOf(error));
    }
  };
  return make(
    "li",
    {},
    make("p", { className: "note" }, model ? `${model} · ${id}` : id),
    make("p", { className: "user" }, question),
    make("p", { className: "saved" }, reply),
    make("p", { className: "problem" }, problem),
    remove,
  );
}

/** Reads the file again, as `tt` or an editor may have changed it. */
export async function listSaved(news = "") {
  opener.hidden = false;
  try {
    /** @type {{ file: string, corrections: Saved[] }} */
    const { file, corrections } = await (await request("tooltutor/corrections")).json();
    opener.textContent = `Corrections (${corrections.length})`;
    list.replaceChildren(...corrections.map(item));
    const about = corrections.length
      ? `These are in ${file}. Training learns only the replies in green.`
      : "There are none. Correct a reply, and the next tt train learns it.";
    note.textContent = `${news} ${about}`.trim();
    const detail = corrections.map(({ id }) => id);
    savedEvents.dispatchEvent(new CustomEvent("listed", { detail }));
  } catch (error) {
    note.textContent = messageOf(error);
  }
}

opener.onclick = () => {
  dialog.showModal();
  listSaved();
};
