import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { inspect } from "node:util";
import { packagePath } from "../../lib/base/files.ts";
import { DISPLAY } from "../../lib/display/view.ts";
import { openHosted } from "../../lib/models/hosted/hosted.ts";
import { refusal, run, tempDir, tempFile, user, withEnv } from "../helpers.ts";
import {
  ANTHROPIC,
  HF,
  hosted,
  NO_SETTINGS,
  OPENAI,
  openWith,
  SERVICES,
  testBothWays,
  testEach,
} from "./hosted_services.ts";

const ASK = [user("Hello")];
const KEY = "hf_SECRET0123456789SECRET";
const everything = (value) => inspect(value, { showHidden: true, depth: 9, customInspect: false });

async function openFrom(folder, env, spec) {
  const before = Deno.cwd();
  Deno.chdir(folder);
  try {
    return await withEnv({ ...NO_SETTINGS, ...env }, () => openHosted(spec));
  } finally {
    Deno.chdir(before);
  }
}

testEach(
  "a missing or mangled key is an error on opening",
  SERVICES,
  async ({ spec, keyVariable }) => {
    const missing = await refusal(() => openFrom(tempDir(), {}, spec));
    assert.match(missing, new RegExp(`^${keyVariable} is not set\\. Get a key.*\\.env`));
    const mangled = await refusal(() => openWith({ [keyVariable]: `“${KEY}”` }, spec));
    assert.match(mangled, new RegExp(`^${keyVariable} holds .* Copy it again`));
    assert.doesNotMatch(mangled, /SECRET/);
  },
);

Deno.test("a bad spec, address, token, file or timeout is named", async () => {
  const refused = (...args) => refusal(() => openWith(...args));
  for (const spec of ["gpt-5", "openai:", "hf:org/model"]) {
    assert.match(await refused({}, spec), /openai:MODEL, anthropic:MODEL, hf-api:MODEL/);
  }
  const noScheme = { OPENAI_BASE_URL: "localhost:8000/v1" };
  assert.match(await refused(noScheme, OPENAI.spec), /OPENAI_BASE_URL .* http:\/\//);
  assert.match(await refused({ HF_TOKEN: "sk-other" }, HF.spec), /starts hf_/);
  assert.match(await refused({}, HF.spec, { envFile: join(tempDir(), "keys") }), /no file at/);
  assert.match(await refused({}, HF.spec, { timeoutSeconds: Infinity }), /timeoutSeconds/);
});

Deno.test("a server of one's own needs no key, until it asks for one", async () => {
  const env = { OPENAI_API_KEY: "" };
  await using open = await hosted(OPENAI, () => "Hi", { env });
  assert.equal((await open.model.chat(ASK)).text, "Hi");
  await using locked = await hosted(OPENAI, () => "Hi", { env, key: KEY });
  assert.match(await refusal(() => locked.model.chat(ASK)), /wants a key\. Set OPENAI_API_KEY/);
});

testEach(
  ".env is read as Windows saves it, and the environment wins",
  SERVICES,
  async (service) => {
    const { spec, keyVariable, urlVariable } = service;
    await using server = service.serve(() => "Hi", { key: KEY });
    const address = `# mine\r\nexport ${urlVariable}="${server.env[urlVariable]}/"\r\n`;
    const envFile = tempFile(`\uFEFF${keyVariable}=${KEY}\r\n${address}`, ".env");
    const stale = tempFile(`${keyVariable}=hf_stale\n${address}`, ".env");
    const models = [
      await openFrom(dirname(envFile), {}, spec),
      await openWith({}, spec, { envFile }),
      await openFrom(dirname(stale), { [keyVariable]: `${KEY}\n` }, spec),
    ];
    for (const model of models) assert.equal((await model.chat(ASK)).text, "Hi");
  },
);

Deno.test("a folder called .env is passed over", async () => {
  const folder = tempDir();
  Deno.mkdirSync(join(folder, ".env"));
  await using server = OPENAI.serve(() => "Hi");
  assert.equal((await (await openFrom(folder, server.env, OPENAI.spec)).chat(ASK)).text, "Hi");
});

testBothWays("a key that the server echoes is in no error", SERVICES, async (service, way) => {
  const echoes = [
    [401, `Bad key ${KEY.slice(0, 12)}***`],
    [403, `${KEY} may not, nor may ${KEY}`],
    [500, `Header: Bearer ${KEY}`],
    // Wherever a long message is shortened, one of these lies across the cut.
    ...[0, 8, 16].map((shift) => [400, "x".repeat(shift) + KEY.repeat(40)]),
  ];
  for (const echo of echoes) {
    await using server = await hosted(service, () => service.error(...echo), { key: KEY });
    const error = await server.model.chat(ASK, way).then(assert.fail, (error) => error);
    assert.doesNotMatch(everything(error), /hf_S|SECRET/);
    assert.ok(error.message.includes(service.keyVariable), error.message);
  }
});

testEach("a model shows as one line, without its key", SERVICES, async (service) => {
  await using server = await hosted(service, () => "Hi", { key: KEY });
  const { model } = server;
  await model.chat(ASK);
  const line = `${service.spec}, hosted at ${new URL(server.url).host}`;
  assert.deepEqual([model[DISPLAY](), Deno.inspect(model)], [{ "text/plain": line }, line]);
  assert.equal(JSON.stringify(model), JSON.stringify({ name: service.spec }));
  assert.doesNotMatch(everything(model), /SECRET/);
});

Deno.test("nothing is printed, even with the clients' logs switched on", async () => {
  await using openai = OPENAI.serve(() => "Hi", { key: "another" });
  await using anthropic = ANTHROPIC.serve(() => "Hi", { key: "another" });
  await using hf = HF.serve(() => "Hi", { key: KEY });
  const env = {
    ...openai.env,
    ...anthropic.env,
    ...hf.env,
    OPENAI_API_KEY: KEY,
    OPENAI_LOG: "debug",
    ANTHROPIC_API_KEY: KEY,
    ANTHROPIC_LOG: "debug",
  };
  const program = `
    import { openHosted } from "${new URL("../../lib/models/hosted/hosted.ts", import.meta.url)}";
    for (const spec of ["openai:m", "anthropic:m"]) {
      const model = await openHosted(spec);
      await model.chat([{ role: "user", content: "Hi" }]).catch((error) => console.log(error.name));
    }
    console.log((await (await openHosted("hf-api:org/model")).complete("The")).text);`;
  const args = ["run", "-A", "--quiet", "--config", packagePath("deno.json"), "-"];
  const ran = await run(Deno.execPath(), args, { input: program, env, cwd: tempDir() });
  assert.deepEqual(ran, { code: 0, stdout: "TooltutorError\nTooltutorError\nHi\n", stderr: "" });
});
