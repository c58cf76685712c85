import assert from "node:assert/strict";
import { z } from "zod";
import { defineTool } from "../../lib/mod.ts";
import { readTraces } from "../../lib/traces/read.ts";
import { newProject, until } from "../helpers.ts";
import { call, served, untilAborted, writingModel } from "../serve/served.ts";
import { launchChromium, site, testWithChromium } from "./chromium.ts";

const MARKUP = '<img src="x.png" onerror="document.title=1"><script>document.title=2</script>&amp;';
const TOKEN = "a-token-for-this-test";
const search = defineTool({
  name: "web_search",
  description: "Search.",
  parameters: z.object({ query: z.string() }),
  run: () => ({
    results: [
      { title: "Piers", url: "https://piers.test/long", snippet: "It is 8 metres." },
      { title: MARKUP, url: "javascript:document.title=3", snippet: MARKUP },
    ],
  }),
});

function tunedReply({ role, content }, options) {
  if (role === "tool") return `Eight metres. ${MARKUP}`;
  if (content === "Broken") return "<tool_call>{";
  if (content !== "Slow") return call("web_search", { query: content });
  options.onText("Let me");
  return untilAborted(options);
}

testWithChromium("the chat page", async (test) => {
  const { project } = await newProject({ chat: { max_new_tokens: 2000 } });
  const [tuned, base] = [
    writingModel(tunedReply),
    writingModel(() => "No idea.", { name: "base" }),
  ];
  const options = { project, models: [tuned, base], tools: [search], token: TOKEN };
  await using server = await served(undefined, options);
  await using browser = await launchChromium();
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const [requests, faults] = [[], []];
  page.on("request", (request) => requests.push(new URL(request.url()).origin));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (message) => /status of 40[01]/.test(message.text()) || faults.push(message.text()),
  );
  const card = (name) => page.getByRole("article", { name }).last();
  const say = async (text) => {
    await page.getByRole("button", { name: "Send" }).waitFor();
    await page.getByLabel("Message").fill(text);
    await page.keyboard.press("Enter");
  };
  const correct = (name) => card(name).getByRole("button", { name: "Correct" });
  const save = () => page.getByRole("button", { name: "Save as a trace" }).click();
  const lastAsked = (model) => model.asked.at(-1).messages.map(({ content }) => content);

  await test.step("asks for the token", async () => {
    await page.goto(server.url);
    await page.getByLabel("token").fill("wrong");
    await page.keyboard.press("Enter");
    await page.getByText("That is not the token.").waitFor();
    await page.getByLabel("token").fill(TOKEN);
    await page.keyboard.press("Enter");
    await page.getByText("Tools: web_search.").waitFor();
  });

  await test.step("sets untuned beside tuned, with the decision, call and sources", async () => {
    await page.getByLabel("Beside").selectOption("base");
    await say(`Pier? ${MARKUP}`);
    await Promise.all([correct("tuned").waitFor(), correct("base").waitFor()]);
    const [left, right] = [await card("tuned").boundingBox(), await card("base").boundingBox()];
    assert.ok(left.y === right.y && left.x + left.width <= right.x);
    assert.match(await card("base").innerText(), /chance of a call 0.07.*No idea\./s);
    const text = await card("tuned").innerText();
    assert.match(text, /call 0.91 · threshold 0.50.*web_search\(\{"query":"Pier.*8 metres.*Eight/s);
    assert.equal(text.split(MARKUP).length - 1, 3, "The title, snippet and answer are text.");
    const links = await page.locator("a").evaluateAll((all) => all.map((a) => a.href));
    assert.deepEqual([...new Set(links)], ["https://piers.test/long"]);
    assert.equal(await page.locator("main :is(img, script)").count(), 0);
  });

  await test.step("saves a corrected answer and a corrected call as traces", async () => {
    await correct("tuned").press("Enter");
    await page.getByRole("textbox", { name: "Answer" }).fill("It is 8 metres long.");
    await save();
    await card("tuned").getByText(/Saved in data\/corrections.jsonl.*next tt train/).waitFor();
    await say("Quay?");
    await Promise.all([correct("tuned").waitFor(), correct("base").waitFor()]);
    assert.equal(lastAsked(tuned)[3], "It is 8 metres long.");
    assert.deepEqual(lastAsked(base), [`Pier? ${MARKUP}`, "No idea.", "Quay?"]);

    await correct("base").click();
    await page.getByRole("combobox", { name: "Reply" }).selectOption("Call a tool");
    await page.getByLabel("Keep the earlier turns").uncheck();
    await page.getByLabel("Arguments").fill('{"q": 1}');
    await save();
    await page.getByRole("alert").getByText(/wrong arguments for web_search/).waitFor();
    await page.getByLabel("Arguments").fill('{"query": "quay length"}');
    await save();
    await card("base").getByText(/Saved in/).waitFor();
    const [answer, called] = await readTraces(project.path("data/corrections.jsonl"));
    assert.deepEqual(answer.messages.map(({ role }) => role), [
      "user",
      "assistant",
      "tool",
      "assistant",
    ]);
    assert.equal(answer.messages[3].content, "It is 8 metres long.");
    assert.deepEqual(called.messages[1].tool_calls[0].function.arguments, { query: "quay length" });
    assert.equal(called.messages.length, 2);
  });

  await test.step("stops a reply, and shows a malformed call", async () => {
    await page.getByRole("button", { name: "New chat" }).click();
    await say("Slow");
    await card("tuned").getByText("Let me").waitFor();
    await page.getByRole("button", { name: "Stop" }).click();
    await card("tuned").getByText("Stopped.").waitFor();
    await until(() => tuned.asked.at(-1).signal.aborted, 30);
    await say("Broken");
    await correct("tuned").waitFor();
    assert.match(await card("tuned").innerText(), /never closed.*<tool_call>\{/s);
    assert.deepEqual(lastAsked(tuned), ["Broken"]);
    assert.deepEqual([await page.title(), faults], ["Tooltutor", []]);
    assert.deepEqual([...new Set(requests)], [server.url]);
  });

  await test.step("can be framed by a notebook on this machine, and by no other site", async () => {
    const shown = (await server.view().bundle())["text/html"];
    await using notebook = site(shown);
    await page.goto(notebook.url);
    await page.frameLocator("iframe").getByLabel("token").waitFor();
    // Chromium takes any name under .localhost for loopback, and the policy takes it for another site.
    await page.goto(notebook.url.replace("127.0.0.1", "elsewhere.localhost"));
    await until(() => faults.some((fault) => fault.includes("frame-ancestors")), 30);
    assert.equal(await page.frameLocator("iframe").locator("#composer").count(), 0);
    await page.close();
  });
});

testWithChromium("the page quotes an answer's source, or marks the answer", async () => {
  const models = Object.entries({ tuned: "Eight metres.", base: "Nine metres." })
    .map(([name, answer]) =>
      writingModel(({ role, content }) => {
        if (role === "user") return call("web_search", { query: content });
        return asked === "How long is the pier?" ? answer : "document.title";
      }, { name })
    );
  await using server = await served(undefined, { models, tools: [search] });
  await using browser = await launchChromium();
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const card = (name) => page.getByRole("article", { name }).last();
  const quote = card("tuned").getByRole("list", { name: "Where the answer came from" });
  let asked;
  const say = async (text) => {
    await page.getByRole("button", { name: "Send", disabled: false }).waitFor();
    await page.getByLabel("Message").fill(asked = text);
    await page.keyboard.press("Enter");
  };
  await page.goto(server.url);
  await page.getByLabel("Beside").selectOption("base");

  await say("How long is the pier?");
  assert.match(await quote.innerText(), /^Piers https:\/\/piers.test\/long\s+It is 8 metres\.$/);
  assert.deepEqual(await quote.locator("mark").allInnerTexts(), ["8 metres"]);
  await card("base").getByText("Unsupported: no result has Nine.").waitFor();
  assert.equal(await card("base").locator("mark").count(), 0);

  await say("What does the other page set?");
  await quote.getByText("javascript:").waitFor();
  assert.ok((await quote.innerText()).endsWith(MARKUP));
  assert.equal(await quote.locator("a, img, script").count(), 0);
});
