import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { parseEnv } from "node:util";
import { TooltutorError } from "../base/errors.ts";
import { readText } from "../base/files.ts";

const MAX_ENV_FILE_BYTES = 1e6;

/** The environment variables that hold one service's key and address. */
export interface Service {
  keyVariable: string;
  /** Where a key is issued. */
  keyPage: string;
  urlVariable: string;
  defaultUrl: string;
  /** True if no key is needed when the address is not the default, as for a local vLLM server. */
  keylessElsewhere?: boolean;
}

export interface Access {
  key?: string;
  url: string;
}

async function readEnvFile(path: string): Promise<Record<string, string | undefined>> {
  // Decoding drops a BOM, which would otherwise become part of the first name.
  const text = await readText(path, MAX_ENV_FILE_BYTES);
  return parseEnv(text.replace(/\r\n?/g, "\n"));
}

/**
 * Variables by upper-case name. The environment wins over the file, and any letter case will do.
 * The file's values are not put in the environment, so child processes never get its keys.
 */
export async function readVariables(envFile?: string): Promise<Map<string, string>> {
  const path = resolve(envFile ?? ".env");
  // A folder called .env is usually a Python environment.
  const hasFile = envFile !== undefined || existsSync(path) && Deno.statSync(path).isFile;
  const isUpperCase = ([name]: [string, unknown]) => Number(name === name.toUpperCase());
  const lowestPriorityFirst = [hasFile ? await readEnvFile(path) : {}, Deno.env.toObject()]
    .flatMap((values) => Object.entries(values).sort((a, b) => isUpperCase(a) - isUpperCase(b)));
  return new Map(
    lowestPriorityFirst.map(([name, value = ""]) => [name.toUpperCase(), value.trim()] as const)
      .filter(([, value]) => value),
  );
}

export async function findUrl(
  { urlVariable, defaultUrl }: Pick<Service, "urlVariable" | "defaultUrl">,
  envFile?: string,
): Promise<string> {
  const given = (await readVariables(envFile)).get(urlVariable.toUpperCase());
  const url = (given ?? defaultUrl).replace(/\/+$/, "");
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    throw new TooltutorError(
      `${urlVariable} is not a web address. Give it one that starts with http:// or https://, ` +
        "or unset it.",
    );
  }
  return url;
}

export async function findAccess(service: Service, envFile?: string): Promise<Access> {
  const { keyVariable, keyPage, urlVariable, defaultUrl } = service;
  const path = resolve(envFile ?? ".env");
  const url = await findUrl(service, envFile);
  const key = (await readVariables(envFile)).get(keyVariable.toUpperCase());
  const isElsewhere = new URL(url).host !== new URL(defaultUrl).host;
  if (!key && !(service.keylessElsewhere && isElsewhere)) {
    throw new TooltutorError(
      `${keyVariable} is not set. Get a key at ${keyPage}, then set that variable or add the ` +
        `line ${keyVariable}=… to ${path}.` +
        (service.keylessElsewhere ? ` For a server of your own, set ${urlVariable} instead.` : ""),
    );
  }
  if (key && /[^!-~]/.test(key)) {
    throw new TooltutorError(
      `${keyVariable} holds a space or a character that no key has. Copy it again from ${keyPage}.`,
    );
  }
  return { key, url };
}
