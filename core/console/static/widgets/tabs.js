// Tabs. The arrow keys move between them, and Enter or Space opens one.

import { h } from "./dom.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

/**
 * `panels` has a function for each title. It is called when its tab is first opened, and returns
 * { element, onOpen }. A panel keeps its state while another is shown.
 */
export function tabs(label, panels) {
  const list = h("div.tabs", { role: "tablist", "aria-label": label, onkeydown });
  const element = h("section.tabbed", list);
  const made = new Map();

  function open(title) {
    if (!made.has(title)) {
      const panel = panels[title]();
      const box = h("div", { role: "tabpanel", "aria-label": title }, panel.element);
      made.set(title, { ...panel, box });
      element.append(box);
    }
    for (const [each, { box }] of made) box.hidden = each !== title;
    for (const tab of list.children) {
      tab.ariaSelected = String(tab.textContent === title);
      tab.tabIndex = tab.textContent === title ? 0 : -1;
    }
    made.get(title).onOpen?.();
  }

  function onkeydown(event) {
    if (!(event.key in STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault(); // Firefox would also move its caret, and the focus with it.
    const all = [...list.children];
    all.at((all.indexOf(event.target) + STEPS[event.key]) % all.length).focus();
  }

  const titles = Object.keys(panels);
  list.append(
    ...titles.map((each) => h("button", { role: "tab", onclick: () => open(each) }, each)),
  );
  open(titles[0]);
  return element;
}
