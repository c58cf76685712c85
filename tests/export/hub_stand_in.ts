/** The Hub's repositories on loopback: create, preupload, Git LFS's basic transfer, and commit. */
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";

export const TOKEN = "hf_ThisMustNotLeak";
const refuse = (status, error) => Response.json({ error }, { status });

export function hubRepos() {
  const [repos, large] = [new Map(), new Map()];
  const routes = {
    "POST /api/repos/create": async (request) => {
      const { organization, name, visibility } = await request.json();
      const id = `${organization}/${name}`;
      if (organization !== "student") return refuse(403, `${TOKEN} may not write there`);
      if (repos.has(id)) return refuse(409, "You already created this model repo");
      repos.set(id, { private: visibility === "private", commits: [] });
      return Response.json({ url: `${url}/${id}`, id });
    },
    "GET /api/models/:id(.+)/revision/HEAD": (_, { id }) =>
      Response.json({ id, private: repos.get(id).private }),
    "POST /api/models/:id(.+)/preupload/main": async (request) => {
      const files = (await request.json()).files.map(({ path }) => (
        { path, uploadMode: path.endsWith(".safetensors") ? "lfs" : "regular" }
      ));
      return Response.json({ files });
    },
    "POST /:id(.+).git/info/lfs/objects/batch": async (request) => {
      const objects = (await request.json()).objects.map(({ oid, size }) => (
        { oid, size, actions: { upload: { href: `${url}/storage/${oid}` } } }
      ));
      return Response.json({ transfer: "basic", objects });
    },
    "PUT /storage/:oid": async (request, { oid }) => {
      const bytes = Buffer.from(await request.arrayBuffer());
      if (createHash("sha256").update(bytes).digest("hex") !== oid) return refuse(400, "Bad hash");
      large.set(oid, bytes);
      return new Response();
    },
    "POST /api/models/:id(.+)/commit/main": async (request, { id }) => {
      const [_header, ...lines] = (await request.text()).split("\n").map((l) => JSON.parse(l));
      const files = lines.map((
        { key, value: { path, oid, content } },
      ) => [path, key === "lfsFile" ? large.get(oid) : Buffer.from(content, "base64")]);
      if (files.some(([, bytes]) => !bytes)) return refuse(422, "An LFS object is missing");
      repos.get(id).commits.push(Object.fromEntries(files));
      return Response.json({ commitOid: "c".repeat(40), commitUrl: `${url}/${id}/commit` });
    },
  };
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request) => {
    const isSignedIn = request.headers.get("Authorization") === `Bearer ${TOKEN}`;
    if (!isSignedIn && request.method !== "PUT") return refuse(401, "Sign in");
    for (const [route, answer] of Object.entries(routes)) {
      const [method, pathname] = route.split(" ");
      const match = method === request.method && new URLPattern({ pathname }).exec(request.url);
      if (match) return answer(request, match.pathname.groups);
    }
    return refuse(404, "No such route");
  });
  const url = `http://127.0.0.1:${server.addr.port}`;
  const env = { HF_ENDPOINT: url, HF_TOKEN: TOKEN };
  return { repos, env, [Symbol.asyncDispose]: () => server.shutdown() };
}
