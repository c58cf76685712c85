import { closest } from "fastest-levenshtein";
import { type Document, isPair, parseDocument, visit, type YAMLError } from "yaml";
import type { z } from "zod";
import { faultReport, messageOf } from "../base/errors.ts";
import { isTable, readText } from "../base/files.ts";
import { defaultsOfMethod, FOR_A_SHEET, PRESETS, WITH_ADAMW } from "./presets.ts";
import {
  type Config,
  configSchema,
  PROVIDER_OF_KEY,
  type Section,
  SECTIONS,
  type Settings,
  TOP_LEVEL,
  WITHOUT_EFFECT,
} from "./schema.ts";
import { differingDefaults, mayBeToolTrainers } from "./tool_trainer.ts";

const MAX_CONFIG_BYTES = 1e6;
const SHOWN_FAULTS = 20;
const FLAT = "A config needs only sections, their keys and plain lists.";

/** Every setting by its dotted key. */
export const SETTINGS = new Map<string, z.ZodType<unknown>>([
  ...Object.entries(TOP_LEVEL),
  ...Object.entries(SECTIONS).flatMap(([section, { shape }]) =>
    Object.entries(shape).map(([key, schema]) => [`${section}.${key}`, schema] as [string, never])
  ),
]);

export interface ParsedConfig {
  config: Config;
  warnings: string[];
}

interface CheckedConfig extends ParsedConfig {
  /** If the file may be tool-trainer's: the settings it omits whose default differs there. */
  differences: string[];
}

function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value?.constructor === Object;
}

function byDottedKey(settings: object, faults: string[]): Map<string, unknown> {
  const values = new Map<string, unknown>();
  const set = (name: string, value: unknown) => {
    const key = name.toLowerCase();
    if (values.has(key)) faults.push(`${key} is set twice. Keep one.`);
    if (value !== undefined) values.set(key, value);
  };
  for (const [name, value] of Object.entries(settings)) {
    if (!Object.hasOwn(SECTIONS, name.toLowerCase())) set(name, value);
    else if (isMapping(value)) Object.entries(value).forEach(([k, v]) => set(`${name}.${k}`, v));
    else if (value != null && name.toLowerCase() === "launcher") set("launcher.type", value);
    else if (value != null) faults.push(`${name} is a section. Indent its keys under "${name}:".`);
  }
  return values;
}

function nearestKey(key: string): string {
  const known = [...SETTINGS.keys()];
  const leaf = (name: string) => name.split(".").at(-1);
  const misplaced = known.find((name) => leaf(name) === leaf(key));
  return misplaced ?? closest(key, [...known, ...Object.keys(SECTIONS)]);
}

/** The parser's own words for these speak of its stack and its API. */
function yamlFaults(errors: YAMLError[]): string[] {
  const deep = errors.find(({ code }) => code === "RESOURCE_EXHAUSTION");
  if (deep) return [`It nests too deeply at line ${deep.linePos?.[0].line}. ${FLAT}`];
  return errors.slice(0, SHOWN_FAULTS).map(({ code, message, linePos }) =>
    code === "MULTIPLE_DOCS"
      ? `A second document starts at line ${linePos?.[0].line}. Remove its "---".`
      : message.split(":\n")[0] + "."
  );
}

/** YAML 1.1 reads `no` as false, the id 12e345 as Infinity, and 2026-31-03 as a day in 2028. */
function undoGuesses(document: Document): void {
  visit(document, {
    Scalar(_, scalar, path) {
      const key = path.filter(isPair).map(({ key }) => String(key)).join(".").toLowerCase();
      const fits = (value: unknown) => SETTINGS.get(key)?.safeParse(value).success;
      const isText = scalar.value !== null && !fits(scalar.value) && fits(scalar.source);
      if (isText || scalar.value instanceof Date) scalar.value = scalar.source;
    },
  });
}

function readYaml(yaml: string, source: string): object {
  const faults: string[] = [];
  try {
    const document = parseDocument(yaml.replace(/\r\n?/g, "\n"), { version: "1.1" });
    faults.push(...yamlFaults(document.errors));
    undoGuesses(document);
    const settings = faults.length ? {} : document.toJS() ?? {};
    if (!isMapping(settings)) faults.push('It must hold settings, such as "preset: quick".');
    if (!faults.length) return settings;
  } catch (error) {
    if (error instanceof RangeError) faults.push(`It nests too deeply. ${FLAT}`);
    else if (!/alias count/.test(messageOf(error))) faults.push(messageOf(error));
    else faults.push("Its aliases (*name) expand too far, or in a circle. Write the values out.");
  }
  throw faultReport(source, faults);
}

function checkConfig(yaml: string, source: string, overrides: Settings = {}): CheckedConfig {
  const faults: string[] = [];
  const warnings: string[] = [];
  const inFile = byDottedKey(readYaml(yaml, source), faults);
  const given = new Map([...inFile, ...byDottedKey(overrides, faults)]);
  const chosen = (key: string) => SETTINGS.get(key)!.safeParse(given.get(key)).data;
  for (const [key, value] of given) {
    const schema = SETTINGS.get(key);
    const result = schema?.safeParse(value);
    if (!schema || !result) {
      warnings.push(`${source}: ${key} is unknown and ignored. Did you mean ${nearestKey(key)}?`);
    } else if (!result.success) {
      const { description } = (schema as z.ZodDefault<z.ZodType>).unwrap();
      const shown = Deno.inspect(value, { depth: 1, strAbbreviateSize: 60 });
      faults.push(`${key} is ${shown}, but it accepts ${description}.`);
    } else if (WITHOUT_EFFECT.test(key)) {
      warnings.push(`${source}: ${key} has no effect in this version of Tooltutor.`);
    } else if (key in PROVIDER_OF_KEY && result.data !== schema.parse(undefined)) {
      const needed = PROVIDER_OF_KEY[key];
      if (needed === chosen("tool.provider")) continue;
      warnings.push(`${source}: ${key} has no effect unless tool.provider is ${needed}.`);
    }
  }
  const usesSsh = chosen("launcher.type") === "ssh" || chosen("launcher.inference") === "remote";
  if (usesSsh && chosen("launcher.host") === null) {
    faults.push('launcher.host is not set. Write "launcher: {type: ssh, host: me@my-machine}".');
  }
  if (faults.length) throw faultReport(source, faults);

  const preset = TOP_LEVEL.preset.parse(given.get("preset"));
  const method = SECTIONS.training.shape.method.parse(given.get("training.method"));
  const model = given.get("training.base_model") ?? PRESETS[preset].training?.base_model;
  const isOwnData = chosen("project.own_data") || isTable(String(chosen("data.traces")));
  const overPreset = {
    ...!/smollm2/i.test(String(model)) && WITH_ADAMW,
    ...isOwnData && FOR_A_SHEET,
    ...method !== "sft" && { training: defaultsOfMethod(preset, method) },
  };
  const sections = (Object.keys(SECTIONS) as Section[]).map((section) => {
    const own = [...given].filter(([key]) => key.startsWith(`${section}.`))
      .map(([key, value]) => [key.slice(section.length + 1), value]);
    return [section, {
      ...PRESETS[preset][section],
      ...overPreset[section],
      ...Object.fromEntries(own),
    }];
  });
  const config = configSchema.parse({ preset, ...Object.fromEntries(sections) });
  const differences = mayBeToolTrainers([...inFile.keys()])
    ? differingDefaults(config, [...given.keys()])
    : [];
  return { config, warnings, differences };
}

/** Checks a config. A key comes from `overrides`, else the YAML, else the preset. */
export function parseConfig(
  yaml: string,
  { source = "The config", overrides }: { source?: string; overrides?: Settings } = {},
): ParsedConfig {
  const { config, warnings } = checkConfig(yaml, source, overrides);
  return { config, warnings };
}

export async function readConfig(source: string, overrides?: Settings): Promise<CheckedConfig> {
  return checkConfig(await readText(source, MAX_CONFIG_BYTES), source, overrides);
}
