import assert from "node:assert/strict";
import { join } from "node:path";
import { FILES } from "../../lib/jobs/folder.ts";
import { createJobFolder } from "../../lib/trainer/create_job.ts";
import { prepare } from "../../lib/trainer/prepare.ts";
import { newProject, tinyModel, until } from "../helpers.ts";
import { served, untilAborted, writingModel } from "../serve/served.ts";
import { launchChromium, testWithChromium } from "./chromium.ts";

function reply({ role, content }, options) {
  if (content === "Slow") return untilAborted(options);
  return role === "tool" ? `It makes ${content}.` : `Wrong about ${content}`;
}

testWithChromium("corrections and mishaps on the chat page", async (test) => {
  const training = { base_model: await tinyModel(), max_traces: 6, validation_traces: 2 };
  const { project } = await newProject({ training });
  const [tuned, base] = [writingModel(reply), writingModel(reply, { name: "base" })];
  await using server = await served(undefined, { project, models: [tuned, base] });
  await using browser = await launchChromium();
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  const button = (name, within = page) => within.getByRole("button", { name });
  const card = (at, name = "tuned") => page.getByRole("article", { name }).nth(at);
  const [box, answer] = [page.getByLabel("Message"), page.getByRole("textbox", { name: "Answer" })];
  const idle = () => button("Send").waitFor();
  const say = async (text) => {
    await box.fill(text);
    await button("Send").click();
    await idle();
  };
  const save = async () => {
    await button("Save as a trace").click();
    await page.locator("#dialog").waitFor({ state: "hidden" });
    await idle();
  };
  const correct = async (which, text) => {
    await button("Correct", which).click();
    await answer.fill(text);
    await save();
  };
  const lastAsked = () => tuned.asked.at(-1).messages.map(({ content }) => content);
  await page.goto(server.url);

  await test.step("a turn that is corrected twice has one trace, and the form holds it", async () => {
    await say("One?");
    await say("Two?");
    await correct(card(1), "Stale.");
    await correct(card(0), "First.");
    await button("Correct", card(1)).click();
    assert.equal(await answer.inputValue(), "Stale.");
    await page.getByLabel("Keep the earlier turns").uncheck();
    await save();
    await button("Correct", card(1)).click();
    await page.getByLabel("Keep the earlier turns").check();
    await answer.fill("Second.");
    await save();
    await button("Corrections (2)").waitFor();
  });

  await test.step("a corrected call must be filled in, is run, and stays in the history", async () => {
    await say("Sum?");
    await button("Correct", card(2)).click();
    await page.getByRole("combobox", { name: "Reply" }).selectOption("Call a tool");
    await page.getByRole("combobox", { name: "Tool" }).selectOption("calculator");
    await button("Save as a trace").click();
    await page.getByRole("alert").getByText('"expression" is empty').waitFor();
    await page.getByLabel("Arguments").fill('{"expression": "6 * 7"}');
    await save();
    await card(2).getByText("It makes 42.").waitFor();
    assert.equal(
      await card(2).getByRole("meter").count(),
      1,
      "The model did not decide on that call.",
    );
    await button("Correct", card(2)).click();
    assert.equal(await page.getByLabel("Arguments").inputValue(), '{"expression": "6 * 7"}');
    await page.getByRole("combobox", { name: "Reply" }).selectOption("Answer from these results");
    await answer.fill("Forty-two.");
    await save();
  });

  await test.step("a reload keeps the chat, its corrections and what is typed", async () => {
    await page.getByLabel("Beside").selectOption("base");
    await box.fill("Both?");
    await page.reload();
    await card(1).getByText("Second.").waitFor();
    await button("Send").click();
    await idle();
    const history = ["One?", "First.", "Two?", "Second.", "Sum?", "", "42", "Forty-two.", "Both?"];
    assert.deepEqual(lastAsked(), history);
  });

  await test.step("both sides of a turn are kept, and one can be removed", async () => {
    await correct(card(3), "Left.");
    await correct(card(0, "base"), "Right.");
    // Opening the list draws it again, and a button that is replaced in mid-click takes no click.
    await button("Corrections (5)").waitFor();
    const earlier = await page.locator("#saved-list li").first().elementHandle();
    await button("Corrections (5)").click();
    await until(() => earlier.evaluate((item) => !item.isConnected), 60);
    await button("Remove", page.getByRole("listitem").filter({ hasText: "First." })).dblclick();
    await button("Corrections (4)").waitFor();
    await button("Close").click();
    assert.doesNotMatch(await card(0).innerText(), /First\./);
  });

  await test.step("the next job has weight on the corrected replies alone", async () => {
    const prepared = await prepare(project);
    const folder = await createJobFolder(project, prepared, { id: "tiny", revision: "0" });
    const learned = Deno.readTextFileSync(join(folder, FILES.examples)).trim().split("\n")
      .map((line) => JSON.parse(line)).filter(({ trace }) => trace.startsWith("correction-"))
      .map(({ ids, weights }) => prepared.tokenizer.decode(ids.slice(-weights.length, -1)));
    const call =
      '<tool_call>\n{"name": "calculator", "arguments": {"expression": "6 * 7"}}\n</tool_call>';
    assert.deepEqual(learned.sort(), [call, "Forty-two.", "Left.", "Right.", "Second."]);
  });

  await test.step("a double click sends one message, and a reload stops its reply", async () => {
    await button("New chat").click();
    await page.getByLabel("Beside").selectOption("nothing");
    await box.fill("Slow");
    await button("Send").dblclick();
    await button("Stop").click({ trial: true });
    assert.equal(await card(0).getAttribute("aria-busy"), "true");
    assert.equal(await page.getByRole("article").count(), 1);
    await page.reload();
    await card(0).getByText("Stopped.").waitFor();
  });

  await test.step("a message that no server takes stays in the box", async () => {
    await server.close();
    await say("Anyone there?");
    await page.getByRole("alert").getByText("The server does not answer.").waitFor();
    assert.equal(await box.inputValue(), "Anyone there?");
    assert.equal(await page.getByRole("article").count(), 1);
    assert.deepEqual(faults, []);
  });
});
