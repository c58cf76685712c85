import assert from "node:assert/strict";
import { join as commandLine } from "shlex";
import { packagePath } from "../../lib/base/files.ts";
import { parseConfig } from "../../lib/config/parse.ts";
import { Project } from "../../lib/config/project.ts";
import { openChat, openTools } from "../../lib/mod.ts";
import { parseReply } from "../../lib/tokenize/call_format.ts";
import { nameOf, runCall } from "../../lib/tools/tool.ts";
import { ToolProcess } from "../../lib/tools/tool_process.ts";
import { exam } from "../eval/exam.ts";
import { hasEnded, refusal, run, tempDir, tempFile, withEnv } from "../helpers.ts";
import { scriptedModel } from "../scripted_model.ts";
import { served } from "../serve/served.ts";

const fixture = (name) => packagePath(`tests/tools/mcp/${name}`);
// Quiet, or Deno's notes on downloads would be taken for the server's last words.
const SERVER = ["run", "-qA", "--frozen", "--config", fixture("deno.json"), fixture("server.ts")];
const DENO_DIR = Deno.env.has("DENO_DIR") ? ["env", `DENO_DIR=${Deno.env.get("DENO_DIR")}`] : [];
// The server itself gets none of the variables that say where packages come from.
await run(Deno.execPath(), ["install", "--frozen"], { cwd: fixture("") });
/** As under npx or uvx, the server is a child of the command. */
const COMMAND = commandLine(
  [...DENO_DIR, "sh", "-c", '"$@"; exit', "sh", Deno.execPath(), ...SERVER, "stdio"],
);
const TOKEN = "shop-secret-1234";
Deno.env.set("SHOP_TOKEN", TOKEN);
const SHOP = { mcp: COMMAND, mcp_keys: ["SHOP_TOKEN"] };

const root = tempDir();
const projectWith = (tool) => new Project(parseConfig(JSON.stringify({ tool })).config, root);
const call = async (tool, name, args = {}, seconds = 30) =>
  runCall({ function: { name, arguments: args } }, await openTools(projectWith(tool)), seconds);
const endsSoon = (pid) => hasEnded(pid, 20);
const written = (name) => `<tool_call>{"name": "${name}", "arguments": {"item": "M6"}}</tool_call>`;

async function httpServer(port = "0") {
  const child = new Deno.Command(Deno.execPath(), {
    args: [...SERVER, "http", port],
    stdout: "piped",
  }).spawn();
  for await (const line of child.stdout.pipeThrough(new TextDecoderStream())) {
    const stop = async () => (child.kill("SIGKILL"), await child.status);
    return { port: line.trim(), mcp: `http://127.0.0.1:${line.trim()}/mcp`, stop };
  }
}

Deno.test("every page is listed, and all uses share one server", async () => {
  const tools = await openTools(projectWith(SHOP));
  assert.deepEqual([tools.length, nameOf(tools.at(-1))], [11, "block"]);
  const pids = await Promise.all([call(SHOP, "pid"), call(SHOP, "pid")]);
  assert.deepEqual(pids, Array(2).fill(await tools[2].run({})));
});

Deno.test("errors, and what is not text, are told to the model", async () => {
  assert.equal(await call(SHOP, "refuse"), "Error: Out of stock.");
  assert.match(await call(SHOP, "crash"), /^Error: .*No database\.$/);
  assert.equal(await call(SHOP, "count"), '{"count":7}');
  assert.equal(
    await call(SHOP, "photo"),
    "A bolt.\n[Not shown, since it is not text: image/png]\nM6\n[A link to shop://nut]",
  );
});

Deno.test("chat and the server run its tools", async () => {
  const text = written("stock");
  const model = scriptedModel([{ ...parseReply(text), text }, { ...parseReply("7."), text: "7." }]);
  await (await openChat(projectWith(SHOP), { model })).say("Bolts?");
  assert.equal(model.asked[1].messages.at(-1).content, "7 of M6");
  await using server = await served(({ role, content }) => role === "user" ? text : content, {
    project: projectWith(SHOP),
  });
  assert.equal((await server.ask("Bolts?")).choices[0].message.content, "7 of M6");
});

Deno.test("evaluation runs what only reads, and the rest only if it is listed as safe", async () => {
  const sheet = tempFile("prompt,tool,item\nstock,stock,M6\nsend,send,M6", "test.csv");
  for (
    const [safe_to_run, expected] of [[null, ["7 of M6"]], [["send"], ["Sent 1"]]]
  ) {
    const results = [];
    const model = ({ messages }) => {
      const { role, content } = messages.at(-1);
      if (role === "tool") return results.push(content), content;
      return { calls: [{ name: content, arguments: { item: "M6" } }] };
    };
    await using at = exam({ model, settings: { tool: { ...SHOP, safe_to_run } } });
    const { rows } = await at.evaluate({ benchmark: `local:${sheet}`, judge: undefined });
    assert.deepEqual(results, expected);
    assert.deepEqual(rows["openai:keen"].map(({ verdict }) => verdict), ["done", "done"]);
  }
});

Deno.test("a command gets only the keys named, and they are hidden in what it says", async () => {
  const odd = { ...SHOP, mcp: `${COMMAND} odd` };
  assert.match(await refusal(() => call(odd, "env")), /tool\.only.*\n.*tool 12: .*64 letters/);
  const env = await withEnv(
    { OPENAI_API_KEY: "sk-other" },
    async () => JSON.parse(await call({ ...odd, only: ["env"] }, "env")),
  );
  assert.equal(env.SHOP_TOKEN, "[SHOP_TOKEN]");
  assert.deepEqual(Object.keys(env).filter((name) => /OPENAI|TOOLTUTOR/.test(name)), []);
  assert.match(await refusal(() => call({ ...SHOP, mcp_keys: ["NO_KEY"] })), /NO_KEY.*not set/);
});

Deno.test("a server that dies or blocks is started again, and one that waits is kept", async () => {
  assert.match(await call(SHOP, "die"), /^Error: .*ended.*\n.*database, with \[SHOP_TOKEN\]/);
  const pid = await call(SHOP, "pid");
  assert.match(await call(SHOP, "wait", {}, 0.1), /no result within 0.1 s/);
  assert.equal(await call(SHOP, "pid"), pid);
  assert.match(await call(SHOP, "block", {}, 0.1), /no result within 0.1 s/);
  assert.equal(await call(SHOP, "stock", { item: "M6" }), "7 of M6");
  await endsSoon(pid);
});

Deno.test("a server that won't start is refused with the cause", async () => {
  assert.match(await refusal(() => call({ mcp: "no-such-server" })), /can't be started. Install/);
  const mcp = "sh -c 'echo No config >&2; exit 1'";
  assert.match(await refusal(() => call({ mcp })), /ended.*last said:\nNo config/);
  const source = "sh -c 'echo $$ >&2; exec sleep 600'";
  const silent = await ToolProcess.ofServer({ source, folder: root, keys: {}, seconds: 0.5 });
  const message = await refusal(() => silent.tools());
  assert.match(message, /no tools within 0.5 s.*raise tool.timeout_seconds/);
  await endsSoon(message.match(/\d+$/)[0]);
});

Deno.test("a program ends by itself, and its server with it, even after a kill", async () => {
  await Promise.all(["", "tools.at(-1).run({}); setTimeout(() => Deno.kill(Deno.pid, 9), 200)"].map(
    async (ending) => {
      const script = `import { openMcpServer } from "${packagePath("lib/tools/mcp_server.ts")}";
        const tools = await openMcpServer(${JSON.stringify(projectWith(SHOP))});
        console.log(await tools[2].run({})); ${ending}`;
      const args = ["run", "-A", "--config", packagePath("deno.json"), tempFile(script, "a.js")];
      const signal = AbortSignal.timeout(60_000);
      const { stdout, stderr } = await run(Deno.execPath(), args, { signal });
      assert.ok(!signal.aborted && Number(stdout), stderr);
      await endsSoon(stdout.trim());
    },
  ));
});

Deno.test("a server at a URL gets its token, and is found again after a restart", async () => {
  let server = await httpServer();
  const shop = { ...SHOP, mcp: server.mcp };
  try {
    assert.equal((await openTools(projectWith(shop))).length, 11);
    assert.equal(await call(shop, "stock", { item: "M6" }), "7 of M6");
    assert.match(await refusal(() => call({ mcp: server.mcp })), /refused access.*tool.mcp_keys/);
    await server.stop();
    assert.match(await call(shop, "stock"), /^Error: .*can't be reached. Check that it runs/);
    server = await httpServer(server.port);
    assert.equal(await call(shop, "stock", { item: "M8" }), "7 of M8");
  } finally {
    await server.stop();
  }
  const mcp = server.mcp.replace("//", "//me:secret@");
  assert.match(await refusal(() => call({ mcp })), /^tool.mcp has a login/);
});
