// Making something by a route that takes no Idempotency-Key.

import { call, get } from "./api.js";

/**
 * Returns a function for one form, which takes the path and the body of a POST, and `listed`: the
 * address of a list in which the result appears, with a test for what may be it. When the same
 * request has had no answer, the function first looks for what that made.
 */
export function maker(idOf) {
  const listedBefore = new Map(); // The ids, for each request that has had no answer.
  return async (path, json, { listed, isLike = () => true }) => {
    const [name, { items }] = [JSON.stringify([path, json]), await get(listed)];
    const before = listedBefore.get(name);
    const made = before && items.find((each) => !before.includes(idOf(each)) && isLike(each));
    try {
      return made ?? (await call("POST", path, { json }));
    } catch (error) {
      if (error.mayHaveActed && !before) listedBefore.set(name, items.map(idOf));
      throw error;
    }
  };
}
