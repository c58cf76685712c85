import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { PDFDocument } from "@cantoo/pdf-lib";
import { ZipFile } from "yazl";
import { localSearch } from "../../lib/mod.ts";
import { listCorpus, noticesOf, readCorpusFile } from "../../lib/tools/corpus.ts";
import { announced, refusal, tempDir, tempFile } from "../helpers.ts";

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

/** A page is a list of paragraphs, each with its size, or else "scan". */
async function pdf(pages, userPassword) {
  const document = await PDFDocument.create();
  for (const paragraphs of pages) {
    const page = document.addPage();
    if (paragraphs === "scan") {
      page.drawImage(await document.embedPng(PIXEL), page.getSize());
      continue;
    }
    let y = 780;
    for (const [text, size = 11] of paragraphs) {
      page.drawText(text, { x: 60, y, size, lineHeight: 1.25 * size });
      y -= 1.25 * size * text.split("\n").length + 8;
    }
  }
  if (userPassword) document.encrypt({ userPassword, ownerPassword: "owner" });
  return await document.save();
}

function docx(body) {
  const zip = new ZipFile();
  const xmlns = "http://schemas.openxmlformats.org/wordprocessingml/2006/main";
  const xml = `<w:document xmlns:w="${xmlns}"><w:body>${body}</w:body></w:document>`;
  zip.addBuffer(Buffer.from(xml), "word/document.xml");
  zip.end();
  return buffer(zip.outputStream);
}

const paragraph = (text, style = "Normal") =>
  `<w:p><w:pPr><w:pStyle w:val="${style}"/></w:pPr><w:r><w:t>${text}</w:t></w:r></w:p>`;
async function read(content, name) {
  const [file] = listCorpus(tempFile(content, name));
  const found = await readCorpusFile(file);
  noticesOf(file.path, [found]); // throws if nothing can be searched
  return found.passages.map(Object.values);
}

Deno.test("a PDF's lines become paragraphs, under their heading and with their page", async () => {
  const pages = [[
    ["Ferries", 18],
    ["The crossing takes an hour. A cross-\ning in winter takes two, and part-\ntime staff go free."],
    ["Dogs"],
    ["They must stay on deck, and\nwear a lead."],
    ["1"],
  ], [["Bicycles cost 4 euros."]]];
  assert.deepEqual(await read(await pdf(pages), "port.pdf"), [
    [
      "Ferries",
      "port.pdf#page=1",
      "The crossing takes an hour. A crossing in winter takes two, and part-time staff go free.",
    ],
    ["Ferries", "port.pdf#page=1", "Dogs They must stay on deck, and wear a lead."],
    ["Ferries", "port.pdf#page=2", "Bicycles cost 4 euros."],
  ]);
});

Deno.test("HTML and docx give their headings, paragraphs and tables", async () => {
  const html = `<title>Port</title><style>p {}</style><nav>Home</nav><script>let x</script>
    <h2>Ferry <i>fares</i></h2><p>Tea &amp; cake are\n<a href="/menu">free</a>.
    <table><tr><th>Adult<td>9<tr><th>Child<td>4</table>`;
  const row = (...cells) =>
    `<w:tr>${cells.map((cell) => `<w:tc>${paragraph(cell)}</w:tc>`).join("")}</w:tr>`;
  const word = await docx(
    paragraph("Ferry fares", "Heading1") + paragraph("Tea &amp; cake are free.") +
      `<w:tbl>${row("Adult", 9)}${row("Child", 4)}</w:tbl>`,
  );
  for (const [name, content] of [["a.html", html], ["a.docx", word]]) {
    assert.deepEqual(await read(content, name), [
      ["Ferry fares", name, "Tea & cake are free."],
      ["Ferry fares", name, "Adult | 9; Child | 4;"],
    ]);
  }
});

Deno.test("a passage is titled by the headings above it, and a bare heading is kept", async () => {
  const html = `<h1>Offices</h1><h2>Berlin</h2><h3>Hours</h3><p>9 to 5.
    <h2>Paris</h2><h3>Hours</h3><p>10 to 6.<h2>Phone: 555 0100</h2>`;
  assert.deepEqual(await read(html, "a.html"), [
    ["Berlin › Hours", "a.html", "9 to 5.", "Offices"],
    ["Paris › Hours", "a.html", "10 to 6.", "Offices"],
    ["Phone: 555 0100", "a.html", "Phone: 555 0100", "Offices"],
  ]);
  const chapters = await read("# Berlin\n## Hours\n9 to 5.\n# Paris\n## Hours\n10 to 6.", "a.md");
  assert.deepEqual(chapters.map(([title]) => title), ["Berlin › Hours", "Paris › Hours"]);
});

Deno.test("code, cells and superscripts are not misread", async () => {
  const code = await read("# Install\n```sh\n# needs root\nmake\n```\n\nThen reboot.", "a.md");
  assert.deepEqual(code.map(([title]) => title), ["Install", "Install"]);
  const inline = await read("# A\n```npm i``` does it.\n# B\n```\nmake\n```", "a.md");
  assert.deepEqual(inline.map(([title]) => title), ["A", "B"]);
  const html = `<p>$25<sup><a href="#1">1</a></sup> from the 2<sup>nd</sup>.
    <details><summary>Returns?</summary>Yes</details><table><tr><th># of seats<th>Price</table>`;
  assert.deepEqual((await read(html, "a.html")).map(([, , snippet]) => snippet), [
    "$25^1 from the 2nd.",
    "Returns? Yes",
    "| # of seats | Price;",
  ]);
});

Deno.test("a long table is cut between rows, and each part has its header", async () => {
  const rows = Array.from({ length: 120 }, (_, n) => `| Widget ${n} | ${n + 10} |`);
  const table = ["| Item | Price |", "| - | - |", ...rows].join("\n");
  const parts = (await read(table, "a.md")).map(([, , snippet]) => snippet);
  assert.ok(parts.length > 1 && parts.every((part) => part.startsWith("| Item | Price |")));
  for (const row of rows) assert.ok(parts.some((part) => part.includes(row)), row);
});

Deno.test("a document that can't be read is named with its cure, and the rest are searched", async () => {
  const faults = [
    ["scan.pdf", await pdf(["scan", "scan"]), /scan\.pdf has no text on 2 of its 2 pages.*OCR/],
    ["lock.pdf", await pdf([[["Hi."]]], "secret"), /lock\.pdf is locked .* Save a copy/],
    ["cut.pdf", (await pdf([[["Hi."]]])).slice(0, 200), /cut\.pdf is damaged .* Export it again/],
    ["cut.docx", (await docx(paragraph("Hi."))).subarray(0, 90), /cut\.docx is damaged.* save it/],
    ["old.html", new Uint8Array([0xff]), /old\.html is not UTF-8/],
    ["blank.md", "# Only a heading\n", /blank\.md has no text to search\. Add some/],
  ];
  const folder = tempDir();
  for (const [name, content] of faults) writeFileSync(join(folder, name), content);
  const refused = await refusal(() => localSearch(folder));
  assert.match(refused, /has no text to search\. Add documents, or set tool\.corpus/);

  writeFileSync(join(folder, "half.pdf"), await pdf([[["The ferry leaves at 7."]], "scan"]));
  writeFileSync(join(folder, "map.png"), "");
  let search;
  const said = await announced(async () => search = await localSearch(folder));
  for (const [, , message] of faults) {
    assert.match(refused, message);
    assert.match(said, message);
  }
  assert.match(said, /half\.pdf has no text on 1 of its 2 pages, such as page 2/);
  assert.match(said, /skips 1 in .*map\.png/);
  assert.match(await search.run({ query: "ferry" }), /half\.pdf#page=1.*leaves at 7/);
});

Deno.test("200 MB of documents are refused before any is read", async () => {
  const folder = tempDir();
  for (const [name, megabytes] of [["a.pdf", 60], ["b.txt", 80], ["c.docx", 60]]) {
    writeFileSync(join(folder, name), new Uint8Array([0xff]));
    truncateSync(join(folder, name), megabytes * 1e6);
  }
  assert.match(
    await refusal(() => localSearch(folder)),
    /200 MB of documents, over the limit of 100 MB\. The largest is b\.txt\. Move some/,
  );
});
