import { Buffer } from "node:buffer";
import { createReadStream, createWriteStream } from "node:fs";
import { lstat, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import yauzl from "yauzl";
import yazl from "yazl";
import { writeWhole } from "../base/files.ts";

/** By name inside the archive: a file to copy in, or a value to write as JSON. */
export type Contents = Record<string, { path: string } | { json: unknown }>;

export function filesIn(folder: string, names: string[], prefix = ""): Contents {
  return Object.fromEntries(names.map((name) => [prefix + name, { path: join(folder, name) }]));
}

export function writeZip(path: string, contents: Contents): Promise<void> {
  return writeWhole(path, (draft) => {
    const zip = new yazl.ZipFile();
    const output = zip.outputStream as Readable;
    zip.on("error", (error) => output.destroy(error));
    for (const [name, source] of Object.entries(contents)) {
      if ("json" in source) zip.addBuffer(Buffer.from(JSON.stringify(source.json)), name);
      else zip.addFile(source.path, name, { compress: !name.endsWith(".safetensors") });
    }
    zip.end();
    return pipeline(output, createWriteStream(draft));
  });
}

export interface Entry {
  name: string;
  size: number;
  /** False for a link or a device. */
  isFile: boolean;
  checksum?: number;
  open(): Promise<Readable>;
}

export interface Archive extends Disposable {
  entries: Entry[];
  /** The bytes that it takes on disk. */
  size: number;
}

const [FILE_TYPE, PLAIN_FILE] = [0o170000, 0o100000];

/**
 * The files of a zip, or of the folder that a browser unpacked it into. It stops after `limit` + 1,
 * so that the caller can tell that there are too many.
 */
export async function openArchive(path: string, limit: number): Promise<Archive> {
  const entries: Entry[] = [];
  const info = await stat(path);
  if (info.isDirectory()) {
    const folders = [""];
    for (const folder of folders) {
      for (const child of await readdir(join(path, folder))) {
        if (entries.length + folders.length > limit + 1) break;
        const [name, file] = [join(folder, child), join(path, folder, child)];
        const found = await lstat(file);
        const open = () => Promise.resolve(createReadStream(file));
        if (found.isDirectory()) folders.push(name);
        else entries.push({ name, size: found.size, isFile: found.isFile(), open });
      }
    }
    const size = entries.reduce((sum, entry) => sum + entry.size, 0);
    return { entries, size, [Symbol.dispose]() {} };
  }
  // yauzl refuses a name that leaves its folder, and a file that outgrows its stated size.
  const zip = await yauzl.openPromise(path, { autoClose: false });
  try {
    for await (const entry of zip.eachEntry()) {
      if (entries.length > limit) break;
      if (entry.fileName.endsWith("/")) continue;
      const type = (entry.externalFileAttributes >>> 16) & FILE_TYPE;
      entries.push({
        name: entry.fileName,
        size: entry.uncompressedSize,
        checksum: entry.crc32,
        isFile: !type || type === PLAIN_FILE,
        open: () => zip.openReadStreamPromise(entry),
      });
    }
  } catch (error) {
    zip.close();
    throw error;
  }
  return { entries, size: info.size, [Symbol.dispose]: () => zip.close() };
}
