import assert from "node:assert/strict";
import { escape } from "html-escaper";
import { served, writingModel } from "../serve/served.ts";
import { launchForExtensions, site, testWithChromium } from "./chromium.ts";
import { withExtension } from "./extension.ts";

const SUM = "Six crates hold 42.";
const CALL = " [Calculator(6 * 7) -> 42]";
const FILLED = `Six crates hold${CALL} 42.`;
const FIELD = `<textarea>${SUM}</textarea>`;
const IMAGE = '<img alt="logo" src="data:," width="9">';
/** `^` marks where a call belongs. */
const RICH = `<p>😀 Six <a href="/crates">crates</a>
    hold^ <b>42</b>.<br>${IMAGE} Thanks.</p>
  <ul><li><i>Boxes hold^ 42</i> too.</li><li>Bags <span contenteditable="false">hold</span>^ 42.</li></ul>
  <p hidden="">Secrets hold 42.</p><p>Jars <b>hold^</b> 42.</p>`;

/** It puts a sum after "hold", and a sum that fails after "share". */
function annotatorReply({ content }, _, [instructions]) {
  if (instructions.content.startsWith("Say which")) {
    return /hold|share/.test(content) ? "Calculator" : "None";
  }
  return content.replace("hold", "hold [Calculator(6 * 7)]")
    .replace("share", "share [Calculator(1 / 0)]");
}

testWithChromium("the extension's Replace", async (test) => {
  const annotator = writingModel(annotatorReply);
  await using server = await served(() => "", { annotator });
  await using web = site(`<title>Site</title>${FIELD}`);
  await using other = site(FIELD);
  const otherOrigin = new URL(other.url.replace("127.0.0.1", "localhost")).origin;
  await using context = await launchForExtensions();
  const user = await withExtension(context, server, web.url);
  const { page, fillIn, panelWith, press, replace } = user;
  await user.configure("");
  await page.bringToFront();

  const show = async (markup) => {
    await page.goto(web.url);
    await page.evaluate((markup) => document.body.setHTMLUnsafe(markup), markup);
  };
  const valueOf = (selector, within = page) => within.locator(selector).inputValue();
  const undo = () => page.keyboard.press("ControlOrMeta+z");
  const fillsField = async (within) => {
    await fillIn("textarea", within);
    await replace();
    assert.equal(await valueOf("textarea", within), FILLED);
  };
  const refuses = async (message) => {
    await press("Replace the selection");
    await panelWith(message);
  };

  await test.step("adds only the calls to rich text, and can be undone", async () => {
    await show(`<div contenteditable id="editor">${RICH.replaceAll("^", "")}</div>`);
    const markup = () => page.locator("#editor").innerHTML();
    const before = await markup();
    await fillIn("#editor");
    await page.evaluate(() => {
      const restore = () => getSelection().selectAllChildren(editor);
      document.addEventListener("selectionchange", restore, { once: true });
    });
    await replace();
    assert.equal(await markup(), RICH.replaceAll("^", escape(CALL)));
    assert.doesNotMatch(JSON.stringify(annotator.asked), /Secrets/);
    for (const _ of RICH.matchAll(/\^/g)) await undo();
    assert.equal(await markup(), before);
  });

  await test.step("leaves what is not selected, and tells an editor that keeps its own text", async () => {
    await show(`<div contenteditable><p>Tins hold 1.</p><p id="one">${SUM}</p></div>`);
    await page.locator("div").evaluate((editor) =>
      editor.addEventListener("beforeinput", (event) => {
        event.preventDefault();
        const [{ startContainer, startOffset }] = event.getTargetRanges();
        startContainer.insertData(startOffset, event.data.toUpperCase());
      })
    );
    await fillIn("#one");
    await replace();
    const texts = await page.locator("p").allTextContents();
    assert.deepEqual(texts, ["Tins hold 1.", `Six crates hold${CALL.toUpperCase()} 42.`]);
  });

  await test.step("keeps a field's lines, and is undone at once", async () => {
    const lines = `${SUM}\n\n\t ${SUM}  \n`;
    await show(`<textarea>${lines}</textarea><input value="${SUM}" onblur="this.remove()">`);
    for (const [field, text] of [["textarea", lines], ["input", SUM]]) {
      await fillIn(field);
      await replace();
      assert.equal(await valueOf(field), text.replaceAll(SUM, FILLED));
      await undo();
      assert.equal(await valueOf(field), text);
    }
  });

  await test.step("does not write over text that has changed, or in another field", async () => {
    await show(`${FIELD}<div contenteditable>${SUM}</div><input>`);
    for (const field of ["textarea", "div[contenteditable]"]) {
      await fillIn(field);
      await page.keyboard.insertText("Mine, and longer than before.");
      await refuses("The text has changed since.");
      const text = await page.locator(field).evaluate((it) => it.value ?? it.textContent);
      assert.equal(text, "Mine, and longer than before.");
    }
    await page.locator("textarea").fill(SUM);
    await fillIn("textarea");
    await page.locator("input").focus();
    await page.locator("textarea").evaluate((field) => field.disabled = true);
    await refuses("The text has changed since.");
    assert.deepEqual([await valueOf("textarea"), await valueOf("input")], [SUM, ""]);
  });

  await test.step("says when a field's limit leaves no room", async () => {
    for (const limit of ['maxlength="30"', 'oninput="value = value.slice(0, 30)"']) {
      await show(`<input ${limit} value="${SUM}">`);
      await fillIn("input");
      await refuses(`This field takes 30 characters, and would need ${FILLED.length}.`);
      assert.equal(await valueOf("input"), SUM);
    }
    await show(`<textarea maxlength="${FILLED.length}">${SUM}</textarea>`);
    await fillsField();
  });

  await test.step("adds nothing for a tool that failed", async () => {
    await show(`<input value="We share 0."><textarea>We share 0. ${SUM}</textarea>`);
    await fillIn("input");
    await panelWith("Division by zero.Nothing was filled in.");
    assert.deepEqual((await user.inPanel("button")).map(({ name }) => name.value), ["Close"]);
    await fillIn("textarea");
    await replace();
    assert.equal(await valueOf("textarea"), `We share 0. ${FILLED}`);
  });

  await test.step("works in a modal dialog, which Escape leaves open", async () => {
    await show(`<dialog>${FIELD}</dialog>`);
    await page.locator("dialog").evaluate((dialog) => dialog.showModal());
    await fillIn("textarea");
    await panelWith(FILLED);
    await page.keyboard.press("Escape");
    assert.equal(await user.panelText(), "");
    await fillsField();
    assert.equal(await page.locator("dialog:modal > *").count(), 1);
  });

  await test.step("works in shadow roots, open or closed", async () => {
    const shadow = (markup, mode = "open") =>
      `<div><template shadowrootmode="${mode}">${markup}</template></div>`;
    await show(shadow(shadow(`${FIELD}<p contenteditable>${SUM}</p><h1>Tins hold 1.</h1>`)));
    await fillsField();
    await fillIn("p");
    await replace();
    assert.equal(await page.locator("p").textContent(), FILLED);
    await fillIn("h1");
    await panelWith(`Tins hold${CALL} 1.`);

    await show(shadow(`<input value="${SUM}" oninput="document.title = value">`, "closed"));
    await page.mouse.click(20, 18, { clickCount: 3 });
    await user.pressToolbarButton();
    await replace();
    assert.equal(await page.title(), FILLED);
  });

  await test.step("works in the frame that has the focus", async () => {
    const editor = `<body contenteditable>${SUM}</body>`;
    await show(`<iframe src="/"></iframe><iframe srcdoc="${editor}"></iframe>`);
    const [first, second] = [0, 1].map((n) => page.locator("iframe").nth(n).contentFrame());
    await second.locator("body").selectText();
    await fillsField(first);
    await fillIn("body", second);
    await replace();
    assert.equal(await second.locator("body").innerHTML(), escape(FILLED));
  });

  await test.step("asks for another site's frame, and for that site only", async () => {
    const allowed = async () =>
      (await user.worker.evaluate(() => chrome.permissions.getAll())).origins;
    await show(`<iframe src="${otherOrigin}/"></iframe>`);
    const frame = page.frameLocator("iframe");
    await fillIn("textarea", frame);
    await panelWith(`a frame from ${otherOrigin}, which needs your permission`);
    assert.deepEqual(await allowed(), []);
    await user.consentTo(otherOrigin);
    await press("Allow this site");
    await replace();
    assert.equal(await valueOf("textarea", frame), FILLED);
    assert.deepEqual(await allowed(), [`${otherOrigin}/*`]);
  });
});
