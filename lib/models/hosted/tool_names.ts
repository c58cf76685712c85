import type { ToolSpec } from "../../traces/trace.ts";
import type { Conversation } from "./backend.ts";

const MAX_NAME_LENGTH = 64;

const plainName = (name: string) => name.replace(/[^\w-]/g, "_").slice(0, MAX_NAME_LENGTH);

/** Services reject a tool whose name has a dot or is too long, so it is sent under an alias. */
export class ToolAliases {
  readonly #aliases = new Map<string, string>();

  constructor(tools: ToolSpec[]) {
    const names = tools.map((tool) => tool.function.name);
    const taken = new Set(names);
    for (const name of names.filter((name) => name !== plainName(name))) {
      let alias = plainName(name);
      for (let count = 2; taken.has(alias); count++) {
        alias = `${plainName(name).slice(0, MAX_NAME_LENGTH - `_${count}`.length)}_${count}`;
      }
      taken.add(alias);
      this.#aliases.set(name, alias);
    }
  }

  applyTo({ messages, tools, mayCall }: Conversation): Conversation {
    const renamed = <T extends { name: string }>(named: T): T => ({
      ...named,
      name: this.#aliases.get(named.name) ?? plainName(named.name),
    });
    return {
      messages: messages.map((message) =>
        message.role === "assistant" ? { ...message, calls: message.calls.map(renamed) } : message
      ),
      tools: tools.map((tool) => ({ ...tool, function: renamed(tool.function) })),
      mayCall,
    };
  }

  original(alias: string): string {
    return [...this.#aliases].find(([, given]) => given === alias)?.[0] ?? alias;
  }
}
