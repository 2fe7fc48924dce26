// One quantity for each day, as bars. Pointing at a bar reads off its value.

import { h, put, svg } from "./dom.js";

/** `update` takes a { label, value } for each day, and `format` turns a value into text. */
export function bars(title, format) {
  const [reading, scale, since, until] = [h("span.reading"), h("span"), h("span"), h("span")];
  const [all, chosen] = [svg("path.bars"), svg("path.bars.chosen")];
  const grid = svg("path.grid", { d: "M0 0H100M0 50H100M0 100H100" });
  const shape = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  const pointing = { onpointermove: point, onpointerleave: () => read(null) };
  const canvas = svg("svg", { ...shape, ...pointing }, grid, all, chosen);
  const element = h(
    "figure.card.plot",
    { "aria-label": title },
    h("figcaption", h("span", title), reading),
    canvas,
    h("div.axis", since, scale, until),
  );
  let [days, peak] = [[], 0];

  function update(given) {
    [days, peak] = [given, Math.max(0, ...given.map(({ value }) => value))];
    all.setAttribute("d", days.map((_, index) => outline(index)).join(""));
    put(since, days[0]?.label);
    put(scale, peak > 0 && `peak ${format(peak)}`);
    put(until, days.at(-1)?.label);
    read(null);
  }

  function outline(index) {
    const [step, { value }] = [100 / days.length, days[index]];
    const top = 100 - Math.max(2, (100 * value) / peak);
    return value > 0 ? `M${(index + 0.15) * step} 100V${top}h${0.7 * step}V100Z` : "";
  }

  function point({ clientX }) {
    const { left, width } = canvas.getBoundingClientRect();
    read(Math.floor((days.length * (clientX - left)) / width));
  }

  function read(index) {
    const day = days[index];
    const total = days.reduce((sum, { value }) => sum + value, 0);
    chosen.setAttribute("d", day ? outline(index) : "");
    put(reading, day ? `${day.label} · ${format(day.value)}` : format(total));
  }

  return { element, update };
}
