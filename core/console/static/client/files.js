// A sandbox's files. A guest can lie about a size, so every read has a limit of its own.

import { call, chunksOf, get, request } from "./api.js";

export class Files {
  #base;
  #content;
  #signal;

  /** `base` is a sandbox's route, or a volume's, under which the bytes are at another route. */
  constructor(base, signal, content = "files/content") {
    this.#base = base;
    this.#content = `${base}/${content}`;
    this.#signal = signal;
  }

  describe(path) {
    return get(`${this.#base}/files`, this.#at(path));
  }

  async exists(path) {
    try {
      return Boolean(await this.describe(path));
    } catch (error) {
      if (error.code === "not_found") return false;
      throw error;
    }
  }

  async list(path) {
    return (await get(`${this.#base}/directories`, this.#at(path))).items;
  }

  /** Its first `limit` bytes, in a type that no browser renders, and whether that is all. */
  async read(path, limit) {
    const pieces = [];
    let size = 0;
    const response = await request("GET", this.#content, this.#at(path));
    for await (const piece of chunksOf(response)) {
      pieces.push(piece);
      if ((size += piece.length) > limit) break;
    }
    const blob = new Blob(pieces).slice(0, limit, "application/octet-stream");
    return { blob, isWhole: size <= limit };
  }

  write(path, body) {
    return call("PUT", this.#content, { ...this.#at(path), body });
  }

  #at(path) {
    return { query: { path }, signal: this.#signal };
  }
}
