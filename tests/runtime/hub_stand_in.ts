/** A loopback Hub with one repository, o/m, which is both a model and a data set. */
import { tempDir } from "../helpers.ts";

export const COMMIT = "a".repeat(40);
export const MODEL_FILES = {
  "config.json": "{}",
  "tokenizer.json": "{}",
  "tokenizer_config.json": "{}",
  "model.safetensors": "{}",
};

/** `answer` may take a request over. `env` leads to this Hub, from a machine with no login. */
export function serveHub(answer = () => {}, files = MODEL_FILES, entryOf = () => ({})) {
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request) => {
    const { pathname } = new URL(request.url);
    const special = answer(pathname, request);
    if (special) return special;
    if (pathname.includes("/revision/")) return Response.json({ id: "o/m", sha: COMMIT });
    if (!pathname.includes("/tree/")) return new Response(files[pathname.split("/").at(-1)]);
    return Response.json(
      Object.entries(files)
        .map(([path, { length }]) => ({ type: "file", path, size: length, ...entryOf(path) })),
    );
  });
  const url = `http://127.0.0.1:${server.addr.port}`;
  const env = {
    HF_ENDPOINT: url,
    HF_HOME: tempDir(),
    HF_HUB_CACHE: tempDir(),
    HF_TOKEN: "",
    HF_TOKEN_PATH: "",
    TOOLTUTOR_HOME: tempDir(),
  };
  return { url, env, [Symbol.asyncDispose]: () => server.shutdown() };
}
