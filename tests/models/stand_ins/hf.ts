import { answerAsOpenAI } from "./openai.ts";
import { failure, serve } from "./server.ts";

export const hfError = (status, error) => failure(status, { error });

const ROUTES = ["/v1/chat/completions", "/featherless-ai/v1/completions"];

/**
 * The router and the Hub, for `hf-api:` specs, with serveOpenAI's quirks. The client keeps the
 * Hub's word on a model for good, so the name decides: org/chat… is served only for chat, and
 * org/missing… doesn't exist.
 */
export function serveHuggingFace(script, quirks = {}) {
  const { key = "hf_stand_in" } = quirks;
  return serve((request) => {
    const given = request.headers.get("authorization")?.replace("Bearer ", "");
    if (given !== key) return hfError(401, `Invalid credentials: ${given}`);
    const [, id] = request.path.match(/^\/api\/models\/(.+)/) ?? [];
    if (id?.includes("/missing")) return hfError(404, "Repository not found");
    if (id) {
      const task = id.includes("/chat") ? "conversational" : "text-generation";
      const mapping = { provider: "featherless-ai", providerId: id, status: "live", task };
      return Response.json({ inferenceProviderMapping: [mapping] });
    }
    if (!ROUTES.includes(request.path)) return hfError(404, "Not Found");
    return answerAsOpenAI(request, script, quirks);
  }, (url) => ({ HF_ROUTER_URL: url, HF_ENDPOINT: url, HF_TOKEN: key }));
}
