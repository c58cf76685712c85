import { readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseEnv } from "node:util";
import { TooltutorError } from "../base/errors.ts";
import { decodeText } from "../base/files.ts";
import { huggingFaceHome } from "./user_folders.ts";

const MAX_KEY_FILE_BYTES = 1e6;
/** Holds a path, in the environment so that the process that follows a remote job inherits it. */
const PROJECT_ENV_FILE = "TOOLTUTOR_PROJECT_ENV";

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

export const HUB: Service = {
  keyVariable: "HF_TOKEN",
  keyPage: "https://huggingface.co/settings/tokens",
  urlVariable: "HF_ENDPOINT",
  defaultUrl: "https://huggingface.co",
};
export const HF_ROUTER: Service = {
  ...HUB,
  urlVariable: "HF_ROUTER_URL",
  defaultUrl: "https://router.huggingface.co",
};

export interface Access {
  key?: string;
  url: string;
}

// A folder called .env is usually a Python environment.
const isFile = (path: string) => statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;

function readKeyFile(path: string): string {
  if (!isFile(path)) throw new TooltutorError(`There is no file at ${path}. Check the path.`);
  if (statSync(path).size > MAX_KEY_FILE_BYTES) {
    throw new TooltutorError(`${path} is too large to be a file of keys. Make it smaller.`);
  }
  // Decoding drops a BOM, which would otherwise become part of the first name.
  return decodeText(readFileSync(path), path);
}

/** From now on, keys are also looked for in this project's `.env`, and in no other project's. */
export function useKeysIn(folder: string): void {
  const path = resolve(folder, ".env");
  if (isFile(path)) Deno.env.set(PROJECT_ENV_FILE, path);
  else Deno.env.delete(PROJECT_ENV_FILE);
}

/** The token that `hf auth login` saved. */
function savedLogin(): string {
  const path = Deno.env.get("HF_TOKEN_PATH") || join(huggingFaceHome(), "token");
  return isFile(path) ? readKeyFile(path).trim() : "";
}

/** The values that are not blank, by upper-case name. A name in upper case wins over its variants. */
function byName(values: Record<string, string | undefined>): [string, string][] {
  const isUpperCase = ([name]: [string, unknown]) => Number(name === name.toUpperCase());
  return Object.entries(values).sort((a, b) => isUpperCase(a) - isUpperCase(b))
    .map(([name, value = ""]): [string, string] => [name.toUpperCase(), value.trim()])
    .filter(([, value]) => value);
}

/**
 * Variables by upper-case name: the environment's, then those of the working folder's `.env`, then
 * the project's. A file's values are not put in the environment, so child processes never get them.
 */
export function readVariables(envFile?: string): Map<string, string> {
  const usual = [Deno.env.get(PROJECT_ENV_FILE) ?? "", ".env"].filter(isFile);
  const inFiles = (envFile === undefined ? usual : [envFile])
    .flatMap((path) => byName(parseEnv(readKeyFile(resolve(path)).replace(/\r\n?/g, "\n"))));
  const variables = new Map([...inFiles, ...byName(Deno.env.toObject())]);
  // A file may be someone else's, so an address in it is not trusted with the user's login.
  const isRedirected = inFiles.some(([name, url]) =>
    [HUB, HF_ROUTER].some((hf) => name === hf.urlVariable && url !== hf.defaultUrl)
  );
  const login = !variables.has(HUB.keyVariable) && !isRedirected && savedLogin();
  return login ? variables.set(HUB.keyVariable, login) : variables;
}

export function findUrl(
  { urlVariable, defaultUrl }: Pick<Service, "urlVariable" | "defaultUrl">,
  envFile?: string,
): string {
  const given = readVariables(envFile).get(urlVariable.toUpperCase());
  const url = (given ?? defaultUrl).replace(/\/+$/, "");
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    throw new TooltutorError(
      `${urlVariable} is not a web address. Give it one that starts with http:// or https://, ` +
        "or unset it.",
    );
  }
  return url;
}

export function findAccess(service: Service, envFile?: string): Access {
  const { keyVariable, keyPage, urlVariable, defaultUrl } = service;
  const path = resolve(envFile ?? ".env");
  const url = findUrl(service, envFile);
  const key = readVariables(envFile).get(keyVariable.toUpperCase());
  const isElsewhere = new URL(url).host !== new URL(defaultUrl).host;
  if (!key && !(service.keylessElsewhere && isElsewhere)) {
    throw new TooltutorError(
      `${keyVariable} is not set. Get a key at ${keyPage}, then set that variable or add the ` +
        `line ${keyVariable}=… to ${path}.` +
        (service.keylessElsewhere ? ` For a server of your own, set ${urlVariable} instead.` : "") +
        (keyVariable === HUB.keyVariable ? " Or run `hf auth login`." : ""),
    );
  }
  if (key && /[^!-~]/.test(key)) {
    throw new TooltutorError(
      `${keyVariable} holds a space or a character that no key has. Copy it again from ${keyPage}.`,
    );
  }
  return { key, url };
}
