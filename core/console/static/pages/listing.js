// A list that shows one page at a time, and keeps that page fresh.

import { get } from "../client/api.js";
import { keepFresh } from "../client/fresh.js";
import { h, put } from "../widgets/dom.js";
import { errorNotice } from "../widgets/feedback.js";
import { table } from "../widgets/table.js";

const ROWS = 50;

/**
 * `read(cursor)` gives a page, `whenEmpty()` gives what stands for no rows, and the other options
 * are a table's. Call `restart` when `read` is about to give another list, as after a new filter.
 */
export function listing({ signal, seconds = 3, read, whenEmpty, ...options }) {
  const [notice, rows, place] = [errorNotice(), table(options), h("span", { role: "status" })];
  const back = h("button.small", { onclick: () => turn(-1) }, "Previous");
  const forth = h("button.small", { onclick: () => turn(1) }, "Next");
  const name = `Pages of ${options.label.toLowerCase()}`;
  const pager = h("nav.pager", { "aria-label": name, hidden: true }, back, place, forth);
  const element = h("div.stack", { tabindex: -1 }, notice.element, rows.element, pager);
  let [wanted, shown, next] = [[""], null, null]; // The cursors of the pages up to this one.

  function go(cursors) {
    wanted = cursors;
    refresh({ isUrgent: true });
  }

  function turn(step) {
    if (wanted !== shown) return;
    if (step > 0 && next) go([...shown, next]);
    if (step < 0 && shown.length > 1) go(shown.slice(0, -1));
  }

  function draw(page, instead) {
    const hadFocus = element.contains(document.activeElement);
    [shown, next] = [wanted, page.next];
    rows.update(page.items, instead);
    pager.hidden = shown.length === 1 && !next;
    // A button that is really disabled would drop the focus.
    [back.ariaDisabled, forth.ariaDisabled] = [String(shown.length === 1), String(!next)];
    if (place.textContent !== `Page ${shown.length}`) put(place, `Page ${shown.length}`);
    if (hadFocus && document.activeElement === document.body) {
      element.focus({ preventScroll: true });
    }
  }

  const refresh = keepFresh({ signal, seconds, notice }, async () => {
    const asked = wanted;
    try {
      const page = await read(asked.at(-1));
      if (asked !== wanted || !page) return;
      if (!page.items.length && asked.length > 1) go(asked.slice(0, -1));
      else draw(page, page.items.length ? null : whenEmpty());
    } catch (error) {
      if (asked !== wanted) return;
      if (wanted !== shown) draw({ items: [] }, null); // The rows of another list would mislead.
      throw error;
    }
  });
  return { element, refresh, restart: () => go([""]) };
}

/** For `read`: a page of one of the API's lists. Options that are empty are left out. */
export function pageFrom(path, { signal, ...options }) {
  const query = Object.entries({ limit: ROWS, ...options }).filter(([, value]) => value);
  return get(path, { signal, query });
}

/** For `read`: a page of a list that the console holds whole. */
export function pageOf(items, cursor) {
  const [first, end] = [Number(cursor), Number(cursor) + ROWS];
  return { items: items.slice(first, end), next: end < items.length ? String(end) : null };
}

/** The items that have every word of a filter in their `textOf`. */
export function matching(items, filter, textOf) {
  const words = filter.value.toLowerCase().split(/\s+/);
  return items.filter((item) => words.every((word) => textOf(item).toLowerCase().includes(word)));
}
