/** What the edition says where the lessons speak of JupyterLab and of the student's own machine. */

export const HOW_TO_RUN = `## How to run this notebook

- A notebook is a list of **cells**, of text or of code. Shift+Enter runs one and moves to the next,
  and _Run all_ runs them in order. ■ stops a cell.
- **Run the set-up cell below first**, and again whenever you get a new machine. Until then a cell
  fails with "Cell magic \`%%ts\` not found". On Kaggle, first turn on _Settings → Internet_.
- A cell that starts with \`%%ts\` is TypeScript. Start your own cells with that line too. They run
  in a **kernel**, a process that remembers what earlier cells defined, so "… is not defined" means
  that you skipped one.
- The machine is lent to you, and its disk is wiped when it is taken back. Your files are in the
  folder \`course\`. In Colab, \`KEEP_ON_DRIVE\` copies them and your training to Google Drive, and
  after a loss _Run all_ goes on from there.`;

export const ON_A_GPU =
  `The text describes the \`quick\` preset, whose model has 135 million weights. On a GPU the set-up
chooses \`t4\`, whose model has 1.7 billion and trains on all the data. Your counts and times will
then differ, and it should make fewer of the mistakes that the text points out. To follow the text
exactly, set \`PRESET\` to \`quick\`.`;

export const NEEDS_A_MODEL = `## First, your model

This lesson uses the model from [13 · Train](13_train.ipynb), and this is a new machine. If the
set-up brought your job back from Drive, the next cell finds it. If not, it trains the model again.`;

export const TRAIN_IF_NEEDED = `import { merge, openProject, train } from "tooltutor";

await (await train(await openProject())).watch();
await merge(await openProject());`;

/** In place of the chat page, which only a browser on the same machine can reach. */
export const YOUR_TURN = `## Your turn

The last cell asks you for a message, and keeps the conversation. An empty line ends it.`;

export const TALK = `chat.reset();
for (let message; (message = prompt("You:"));) await chat.say(message);`;

/** Each is a pattern with its replacement. A space in a pattern also matches a line break. */
export const REWORDINGS: [string, string][] = [
  ["on your own machine, with real models and no account", "with real models, on a lent machine"],
  ["on your own machine:", "on a lent machine:"],
  ["The answers are in the `solutions` folder\\.", "A link above it leads to the answers."],
  ["The folder that holds these lessons is", "The folder `course`, in the panel of files, is"],
  ["Shut this kernel down to free [^.]*\\.", "When you have finished, end the session."],
  ["Open (it|`\\S+`) in a browser", "Download $1 from the folder `course` and open it"],
  ["A bigger model needs a GPU\\.", "This part is for when the lessons run on a laptop. $&"],
];
