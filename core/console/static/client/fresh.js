// Keeping what a page shows up to date, at a bounded cost to the server.

import { get } from "./api.js";
import { sleep, untilVisible } from "./waiting.js";

const LEAST_REST_MS = 200;
const MOST_REST_MS = 5000;
const REST_PER_WORK = 3;

/**
 * Runs `load` now and each `seconds`, one run at a time and only in a visible tab, until it
 * returns false. Its failures go to `notice`. Returns a function that asks for a run sooner.
 * The rest between runs grows with their length, unless that is called with `isUrgent`, which is
 * for what the user has just asked for.
 */
export function keepFresh({ signal, seconds, notice }, load) {
  let [hurry, urge] = [];
  async function repeat() {
    while (!signal.aborted) {
      const hurried = new Promise((done) => (hurry = done));
      const urged = new Promise((done) => (urge = done));
      const began = performance.now();
      try {
        const goesOn = await load();
        notice.clear();
        if (goesOn === false) return;
      } catch (error) {
        notice.show(error);
      }
      const rest = Math.min(REST_PER_WORK * (performance.now() - began), MOST_REST_MS);
      await Promise.all([
        Promise.race([urged, sleep(Math.max(rest, LEAST_REST_MS))]),
        Promise.race([hurried, sleep(seconds * 1000)]),
      ]);
      await untilVisible();
    }
  }
  repeat();
  return ({ isUrgent } = {}) => {
    hurry();
    if (isUrgent) urge();
  };
}

/** Returns a function that gives a log's last `limit` lines, oldest first, asking only for news. */
export function tailOf(path, { signal, limit, query }) {
  const read = (more) => get(path, { signal, query: { ...query, limit, ...more } });
  let lines = [];
  return async () => {
    const news = lines.length ? await read({ cursor: lines.at(-1).id }) : null;
    if (news && !news.next) lines = [...lines, ...news.items].slice(-limit);
    else lines = (await read({ order: "newest" })).items.reverse();
    return lines;
  };
}
