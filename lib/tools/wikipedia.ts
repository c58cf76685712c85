import { unescape } from "html-escaper";
import { z } from "zod";
import denoConfig from "../../deno.json" with { type: "json" };
import { findUrl } from "../config/keys.ts";
import type { Config } from "../config/schema.ts";
import { quoteServer } from "../requests/quote.ts";
import type { Source } from "../traces/view.ts";
import {
  checkQueryLength,
  requestSearch,
  type SearchApi,
  type SearchService,
} from "./search_service.ts";

const MAX_QUERY_LENGTH = 300;
const URL_VARIABLE = "WIKIPEDIA_BASE_URL";
/** Wikimedia's limits, for clients with and without a contact address in their user agent. */
const REQUESTS_PER_MINUTE = { named: 200, anonymous: 10 };
const BUSY = /ratelimited|maxlag|too-busy|backend-error|internal_api_error/;

const replySchema = z.object({
  query: z.object({
    search: z.array(z.object({ title: z.string(), snippet: z.string().default("") })),
    pages: z.array(z.object({
      title: z.string(),
      fullurl: z.string(),
      extract: z.string().default(""),
    })).default([]),
  }),
});
const errorSchema = z.object({ error: z.object({ code: z.string(), info: z.string() }) });

const API: SearchApi = {
  urlVariable: URL_VARIABLE,
  replySchema,
  failureIn(status, body) {
    // The API's own errors come with the status 200.
    const error = errorSchema.safeParse(body).data?.error;
    if (status === 200 && !error) return;
    const message = `Wikipedia answered ${error?.code ?? status}${quoteServer(error?.info, {})}. ` +
      "If it recurs, set tool.contact to your address, and check tool.language.";
    return { message, scope: error && BUSY.test(error.code) ? "attempt" : undefined };
  },
};

/** Removes the search engine's syntax: `insource:`, quotes, wildcards, `-word` and AND, OR, NOT. */
function asPlainWords(query: string): string {
  return query.replace(/[":*?~!\\|&]|(?<!\S)-+/g, " ")
    .replace(/\b(AND|OR|NOT)\b/g, (word) => word.toLowerCase()).replace(/\s+/g, " ").trim();
}

/** A snippet is the passage that matched, then the article's introduction, which may lack it. */
function sourcesOf(reply: unknown): Source[] {
  const { search, pages } = replySchema.parse(reply).query;
  return search.map(({ title, snippet: marked }) => {
    const { fullurl: url = "", extract = "" } = pages.find((page) => page.title === title) ?? {};
    const match = unescape(marked.replace(/<[^<>]*>/g, "").replaceAll("&#039;", "'")).trim();
    const parts = extract.includes(match) ? [extract] : [match, extract];
    return { title, url, snippet: parts.filter(Boolean).join(" … ") };
  });
}

function addressOf(site: string, words: string, limit: number): string {
  // `list` returns the matching passages, and `generator` each article's introduction and address.
  return `${site}/w/api.php?` + new URLSearchParams({
    action: "query",
    format: "json",
    formatversion: "2",
    list: "search",
    srsearch: words,
    srlimit: String(limit),
    srprop: "snippet",
    generator: "search",
    gsrsearch: words,
    gsrlimit: String(limit),
    prop: "extracts|info",
    exintro: "1",
    explaintext: "1",
    inprop: "url",
  });
}

export function wikipedia({ max_results, language, contact }: Config["tool"]): SearchService {
  const defaultUrl = `https://${language}.wikipedia.org`;
  const agent = `Tooltutor/${denoConfig.version}${contact ? ` (${contact})` : ""}`;
  return {
    params: { language, max_results, provider: "wikipedia" },
    dollarsPerSearch: 0,
    sourcesOf,
    connect() {
      const site = findUrl({ urlVariable: URL_VARIABLE, defaultUrl });
      const published = REQUESTS_PER_MINUTE[contact ? "named" : "anonymous"];
      return {
        requestsPerMinute: site === defaultUrl ? published : null,
        async send(query, signal) {
          checkQueryLength(query, MAX_QUERY_LENGTH);
          const words = asPlainWords(query);
          if (!words) return { query: { search: [] } };
          const init = { headers: { "user-agent": agent }, signal };
          return await requestSearch(API, addressOf(site, words, max_results), init);
        },
      };
    },
  };
}
