// Searching the egress log. The server looks through a part of it for each request.

import { get } from "./api.js";

const PAGE = 500;

export const isGap = ({ verdict }) => verdict === "dropped";

/** The newest `limit` records that match `query`, with any gaps among them. */
export class AuditSearch {
  lines = []; // Newest first.
  #query;
  #limit;
  #signal;
  #newestSeen = null;
  #older = ""; // The cursor of what is still to be searched, or null.

  constructor(query, { signal, limit }) {
    [this.#query, this.#limit, this.#signal] = [query, limit, signal];
  }

  get isFull() {
    return this.lines.length >= this.#limit;
  }

  get isDone() {
    return this.isFull || this.#older === null;
  }

  /** `newestId` is of a record that the log already has. Calls `onProgress` after each request. */
  async update(newestId, onProgress) {
    if (this.#newestSeen !== null && newestId > this.#newestSeen) {
      const news = await this.#read({ cursor: this.#newestSeen });
      if (news.next) [this.lines, this.#older] = [[], ""];
      else this.#add(news.items);
      this.#newestSeen = newestId;
      onProgress();
    }
    this.#newestSeen ??= newestId;
    while (!this.isDone) {
      const { items, next } = await this.#read({ order: "newest", cursor: this.#older });
      this.#add(items);
      this.#older = next;
      onProgress();
    }
  }

  #read(more) {
    const query = [...this.#query, ...Object.entries({ limit: PAGE, ...more })];
    return get("/v1/audit", { signal: this.#signal, query });
  }

  #add(items) {
    const byId = new Map([...this.lines, ...items].map((line) => [line.id, line]));
    this.lines = [...byId.values()].sort((a, b) => b.id - a.id).slice(0, this.#limit);
  }
}
