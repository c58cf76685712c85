import { z } from "zod";
import { findAccess, type Service } from "../config/keys.ts";
import type { Config } from "../config/schema.ts";
import { quoteServer } from "../requests/quote.ts";
import {
  checkQueryLength,
  requestSearch,
  type SearchApi,
  type SearchService,
} from "./search_service.ts";

const MAX_QUERY_LENGTH = 400;
const DOLLARS_PER_CREDIT = 0.008;
const CREDIT_SPENT = [402, 432, 433];

const replySchema = z.object({
  results: z.array(z.object({
    title: z.string().nullish(),
    url: z.string(),
    content: z.string().nullish(),
    raw_content: z.string().nullish(),
  })),
});
const errorSchema = z.object({ detail: z.object({ error: z.string() }) });

function causeAndCure(status: number, { keyVariable, keyPage, urlVariable }: Service): string {
  if (status === 401 || status === 403) {
    return `it did not accept ${keyVariable}. Set that to a current key from ${keyPage}.`;
  }
  if (CREDIT_SPENT.includes(status)) {
    return `the account has no credit left. Add some, or raise its limit, at ${keyPage}.`;
  }
  if (status === 404) return `there is no search at that address. Check ${urlVariable}.`;
  if (status === 429) return "the rate limit was reached. Lower tool.requests_per_minute.";
  return status >= 500 ? "the service failed. Try again later." : "the query was rejected.";
}

function apiOf(service: Service, key: string): SearchApi {
  return {
    urlVariable: service.urlVariable,
    replySchema,
    failureIn(status, body) {
      if (status === 200) return;
      const text = errorSchema.safeParse(body).data?.detail.error;
      const quote = quoteServer(text, { status, key, keyVariable: service.keyVariable });
      const message = `Tavily answered ${status}: ${causeAndCure(status, service)}${quote}`;
      return { message, scope: CREDIT_SPENT.includes(status) ? "account" : undefined };
    },
  };
}

export function tavily(settings: Config["tool"]): SearchService {
  const { include_raw_content, max_results, search_depth } = settings;
  const service: Service = {
    keyVariable: settings.api_key_env,
    keyPage: "https://app.tavily.com",
    urlVariable: "TAVILY_BASE_URL",
    defaultUrl: "https://api.tavily.com",
  };
  // Exactly the fields of tool-trainer's cache key, so that its cached searches are found.
  const params = { include_raw_content, max_results, search_depth };
  return {
    params,
    dollarsPerSearch: DOLLARS_PER_CREDIT * (search_depth === "advanced" ? 2 : 1),
    sourcesOf: (reply) =>
      replySchema.parse(reply).results.map(({ title, url, content, raw_content }) => ({
        title: title ?? "",
        url,
        snippet: (include_raw_content && raw_content || content) ?? "",
      })),
    connect() {
      const { key = "", url } = findAccess(service);
      const published = key.startsWith("tvly-prod-") ? 1000 : 100;
      return {
        requestsPerMinute: url === service.defaultUrl ? published : null,
        async send(query, signal) {
          checkQueryLength(query, MAX_QUERY_LENGTH);
          return await requestSearch(apiOf(service, key), `${url}/search`, {
            method: "POST",
            headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
            body: JSON.stringify({ query, ...params }),
            signal,
          });
        },
      };
    },
  };
}
