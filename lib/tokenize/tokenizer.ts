import type { PreTrainedTokenizer } from "@huggingface/transformers";
import { z } from "zod";
import { rounded } from "../base/big_integer.ts";
import { TooltutorError } from "../base/errors.ts";
import type { Message, ToolSpec } from "../traces/trace.ts";
import { type CallFormat, HERMES } from "./call_format.ts";
import { addedTokenSchema, cachingEncoder, isSplitPoint, replaceWordCache } from "./encoder.ts";
import { type CompiledTemplate, compileTemplate } from "./jinja.ts";
import { guarded } from "./marker_guard.ts";
import type { Render } from "./probe.ts";
import { type ChatTemplate, chooseTemplate, type TemplateSources } from "./template.ts";
import { fitTurns } from "./turns.ts";

/**
 * For templates that print the date. With the real date, the tokens, and so a job's name, would
 * change every day.
 */
const DEFAULT_TEMPLATE_DATE = "2026-01-01";

export const vocabularySchema = z.looseObject({ added_tokens: z.array(addedTokenSchema) });
export const settingsSchema = z.looseObject({
  chat_template: z.union([
    z.string(),
    z.array(z.object({ name: z.string(), template: z.string() })),
  ]).nullish(),
});
export type TokenizerSettings = z.output<typeof settingsSchema>;

/** The contents of a model's files. Reading them is left to files.ts, as a browser has no disk. */
export interface TokenizerFiles extends TemplateSources {
  vocabulary: z.output<typeof vocabularySchema>;
  settings: TokenizerSettings;
}

const tokenSettingSchema = z.union([
  z.string(),
  z.object({ content: z.string() }).transform((token) => token.content),
]);

/** `bos_token` and its like, which a template may print. */
function namedTokens(settings: TokenizerSettings): Record<string, string | undefined> {
  const named = Object.entries(settings).filter(([key]) => key.endsWith("_token"));
  return Object.fromEntries(
    named.map(([k, value]) => [k, tokenSettingSchema.safeParse(value).data]),
  );
}

/** A model's tokenizer with a chat template that is known to keep tools, calls and results. */
export class ChatTokenizer {
  readonly template: ChatTemplate;
  /** How this model writes calls. */
  readonly format: CallFormat;
  /** The token that ends an assistant's turn. */
  readonly endToken: { id: number; text: string };
  /** The tokens that begin a call. */
  readonly opener: number[];
  /** What goes before raw text: a start token, for models that have one. */
  readonly documentStart: number[];
  readonly #tokenizer: PreTrainedTokenizer;
  readonly #markers: RegExp;
  readonly #cuts: string[];
  readonly #anyPrompt: string;
  readonly #endOfCall: number | undefined;
  readonly #namedTokens: Record<string, string | undefined>;
  readonly #compiled = new Map<string, CompiledTemplate>();
  readonly #encode: (text: string) => number[];

  private constructor(
    tokenizer: PreTrainedTokenizer,
    readonly files: TokenizerFiles,
    today: string,
  ) {
    this.#tokenizer = tokenizer;
    replaceWordCache(tokenizer);
    this.#cuts = files.vocabulary.added_tokens.filter(isSplitPoint).map((token) => token.content);
    this.#encode = cachingEncoder(
      (text) => tokenizer.encode(text, { add_special_tokens: false }),
      files.vocabulary.added_tokens,
    );
    this.#namedTokens = namedTokens(files.settings);
    this.template = chooseTemplate(files, (source) => this.#renderWith(source), today);
    this.format = this.template.format;
    const added = files.vocabulary.added_tokens;
    const control = added.filter(({ special, content }) => special || /^<.+>$/.test(content));
    const markers = [...HERMES.markers, ...this.format.markers, ...control.map((t) => t.content)];
    this.#markers = new RegExp(markers.map((marker) => RegExp.escape(marker)).join("|"), "g");

    const exchange: Message[] = [{ role: "user", content: "Q" }, {
      role: "assistant",
      content: "MarkAnswer",
    }];
    const closing = this.encode(this.render(exchange).split("MarkAnswer")[1]);
    const id = closing.find((id) => added.some((token) => token.special && token.id === id)) ??
      tokenizer.eos_token_id;
    if (id === undefined) {
      throw new TooltutorError("This model has no token that ends a turn. Choose a chat model.");
    }
    this.endToken = { id, text: this.decode([id]) };
    this.#endOfCall = added.find(({ content }) => content === this.format.endOfCall)?.id;
    const [first] = tokenizer.encode("a");
    this.documentStart = first === tokenizer.bos_token_id ? [first] : [];
    this.#anyPrompt = this.render(exchange.slice(0, 1), [], { open: true });
    // The opener's ids are taken from a whole call, since its last token may merge with the text
    // after it, as in `>\n`.
    const call = this.startOfCall("a");
    const spells = (end: number) => this.decode(call.slice(0, end)).includes(this.format.opener);
    const last = call.findIndex((_, at) => spells(at + 1));
    this.opener = last < 0
      ? this.encodeAfter(this.#anyPrompt, this.format.opener)
      : call.slice(0, last + 1);
  }

  static async from(files: TokenizerFiles, today?: string | null): Promise<ChatTokenizer> {
    const { PreTrainedTokenizer } = await import("@huggingface/transformers");
    const tokenizer = new PreTrainedTokenizer(structuredClone(files.vocabulary), files.settings);
    return new ChatTokenizer(tokenizer, files, today ?? DEFAULT_TEMPLATE_DATE);
  }

  #renderWith(source: string): Render {
    return (messages, tools, add_generation_prompt) => {
      if (!this.#compiled.has(source)) this.#compiled.set(source, compileTemplate(source));
      const variables = { messages, tools, documents: null, add_generation_prompt };
      return this.#compiled.get(source)!({ ...this.#namedTokens, ...variables });
    };
  }

  /** The ids of a call of this tool, up to its arguments. */
  startOfCall(name: string): number[] {
    return this.encodeAfter(this.#anyPrompt, this.format.opener + this.format.lead(name));
  }

  endsReply(token: number): boolean {
    return token === this.endToken.id || token === this.#endOfCall;
  }

  /** The turns as the template takes them: with ids, or one call in each, if it needs that. */
  fit(messages: Message[]): Message[] {
    return fitTurns(messages, this.template.quirks);
  }

  /** Adds no special token: the template has written those that belong. */
  encode(text: string): number[] {
    return this.#encode(text);
  }

  /** The ids of raw text, with a start token first unless the text already has one. */
  encodeDocument(text: string): number[] {
    const ids = this.encode(text);
    return ids[0] === this.documentStart[0] ? ids : [...this.documentStart, ...ids];
  }

  /** The ids of `text` where it follows `prompt`. Alone, SentencePiece would give it others. */
  encodeAfter(prompt: string, text: string): number[] {
    const tail = prompt.slice(-64);
    const context = tail.slice(
      this.#cuts.reduce((at, cut) => Math.max(at, tail.lastIndexOf(cut)), 0),
    );
    const before = this.encode(context);
    const both = this.encode(context + text);
    return before.every((id, at) => both[at] === id)
      ? both.slice(before.length)
      : this.encode(text);
  }

  decode(ids: number[]): string {
    if (!ids.length) return "";
    return this.#tokenizer.decode(ids, { clean_up_tokenization_spaces: false });
  }

  /**
   * The text that the model reads. `open` ends it by opening the assistant's turn, and `original`
   * uses the model's own template even if that loses tools.
   */
  render(
    messages: Message[],
    tools: ToolSpec[] = [],
    { open = false, original = false } = {},
  ): string {
    const render = this.#renderWith(original ? this.template.original : this.template.source);
    // Given an empty list, Llama and Mistral would still tell the model to call from it.
    const listed = tools.length || this.template.quirks.needsToolList ? this.escape(tools) : null;
    // The template engine knows only JavaScript's numbers.
    return render(this.escape(rounded(this.fit(messages))), listed, open);
  }

  /** The ids that chat sends to get the next reply. */
  prompt(messages: Message[], tools: ToolSpec[] = []): number[] {
    return this.encode(this.render(messages, tools, { open: true }));
  }

  /** Breaks up text that spells a control token, so that a web page can't forge a turn. */
  escape<T>(value: T): T {
    return guarded(value, this.#markers);
  }

  /** The special and added tokens among `ids`, by their text. */
  addedTokens(ids: number[]): Record<string, number> {
    const used = this.files.vocabulary.added_tokens.filter((token) => ids.includes(token.id));
    return Object.fromEntries(used.map((token) => [token.content, token.id]));
  }
}
