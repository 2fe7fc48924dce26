// A table that is updated in place, so that a refresh costs the user neither focus nor selection.

import { h, put } from "./dom.js";
import { isAimedAt } from "./pointer.js";

const FOCUSABLE = "a, button";
const FIRST_ROWS = 50; // They fill the screen, so they are painted before the rest are made.
const MAX_GONE = 200; // Past that, a table under a resting pointer takes no new rows.

/**
 * Each column is { title, cell(item), class }. `update(items, whenEmpty)` redraws only the rows
 * whose item has changed. While the pointer is on a column of the class "actions", every row keeps
 * its place: new ones go last, and those that are gone stay, struck out.
 *
 * No column is ever hidden. In a narrow space, each row becomes a list of titles and values.
 */
export function table({ label, columns, key = (item) => item.id, rowClass = () => null }) {
  const body = h("tbody");
  const titles = columns.map((column) => h("th", { class: column.class }, column.title));
  const grid = h("table", { "aria-label": label }, h("thead", h("tr", titles)), body);
  const element = h("div.card.table", { hidden: true });
  let [rows, latest] = [new Map(), []];
  grid.addEventListener("unaimed", () => update(...latest));
  scrollableByKeyboard(element, grid);

  const cellsOf = (item) =>
    columns.map((each) =>
      h("td", { class: each.class, "data-title": each.title }, each.cell(item)),
    );

  function rowOf(item) {
    const row = rows.get(key(item)) ?? { element: h("tr") };
    const version = JSON.stringify(item);
    if (row.version !== version) redraw(row.element, cellsOf(item));
    row.element.className = rowClass(item) ?? "";
    return { ...row, version };
  }

  function update(items, whenEmpty) {
    latest = [items, whenEmpty];
    if (!rows.size && items.length > FIRST_ROWS) {
      items = items.slice(0, FIRST_ROWS);
      requestAnimationFrame(() => setTimeout(() => update(...latest)));
    }
    const before = rows;
    rows = new Map(items.map((item) => [key(item), rowOf(item)]));
    const gone = [...before].filter(([id]) => !rows.has(id)).map(([, row]) => row.element);
    if (isAimedAt(grid)) {
      for (const row of gone) row.classList.add("gone");
      const admitted = [...rows].filter(([id]) => before.has(id) || gone.length < MAX_GONE);
      rows = new Map([...before, ...admitted]);
    } else for (const row of gone) row.remove();
    keepingFocus(() =>
      arrange(
        body,
        [...rows.values()].map((row) => row.element),
      ),
    );
    const content = rows.size ? grid : whenEmpty;
    if (element.firstChild !== content) put(element, content);
    element.hidden = !content;
  }

  return { element, update };
}

/** Replaces the children. If one had the focus, that which takes its place gets it. */
export function redraw(element, children) {
  const place = [...element.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  put(element, children);
  element.querySelectorAll(FOCUSABLE)[place]?.focus({ preventScroll: true });
}

function scrollableByKeyboard(box, content) {
  const observer = new ResizeObserver(() => {
    if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
    else box.removeAttribute("tabindex");
  });
  observer.observe(box);
  observer.observe(content);
}

function arrange(parent, children) {
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function keepingFocus(move) {
  const focused = document.activeElement;
  move();
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}
