/** The tools of `tool.mcp`, as stand-ins for those in its client's process. */
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { readVariables } from "../config/keys.ts";
import type { Project } from "../config/project.ts";
import { type Tool, TOOL_SECONDS } from "./tool.ts";
import { ToolProcess } from "./tool_process.ts";
import { isUrl } from "./tool_source.ts";

function keysNamed(names: string[]): Record<string, string> {
  const variables = readVariables();
  const unset = names.findIndex((name) => !variables.has(name));
  if (unset < 0) return Object.fromEntries(names.map((name) => [name, variables.get(name)!]));
  throw new TooltutorError(
    `${names[unset]}, of tool.mcp_keys, is not set. Set that variable, or add the line ` +
      `${names[unset]}=… to the project's .env.`,
  );
}

function checkUrl(source: string, keys: Record<string, string>): void {
  const url = URL.parse(source);
  if (!url) throw new TooltutorError("tool.mcp is not a valid URL. Check its host and its port.");
  if (url.username || url.password) {
    throw new TooltutorError(
      "tool.mcp has a login in its URL. Take it out, and name a token's variable in tool.mcp_keys.",
    );
  }
  const [token = "", ...others] = Object.values(keys);
  if (others.length || /[^!-~]/.test(token)) {
    throw new TooltutorError(
      "A server at a URL gets one bearer token. Name one variable in tool.mcp_keys, and let it " +
        'hold only the token, without "Bearer".',
    );
  }
}

const opened = new Map<string, Promise<ToolProcess>>();

/** Every call with the same settings shares one connection. */
export async function openMcpServer({ config: { tool }, root }: Project): Promise<Tool[]> {
  const [source, keys] = [tool.mcp!, keysNamed(tool.mcp_keys ?? [])];
  if (isUrl(source)) checkUrl(source, keys);
  const seconds = Math.max(tool.timeout_seconds, TOOL_SECONDS);
  const settings = { source, folder: root, keys, only: tool.only, seconds };
  const key = digest(settings);
  if (!opened.has(key)) opened.set(key, ToolProcess.ofServer(settings));
  return await (await opened.get(key)!).tools();
}
