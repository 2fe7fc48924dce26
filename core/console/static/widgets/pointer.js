// Making sure that a click acts on what the user aimed at, although pages change by themselves.

let held = null;

/**
 * The first click of a double click may replace a button, move a row or open a dialog. The second
 * would then press whatever has come under the pointer.
 */
export function ignoreSecondClicks() {
  function ignore(event) {
    if (event.detail < 2 || !event.target.closest("button, a")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  addEventListener("click", ignore, { capture: true });
}

/** Whether the pointer is on the column of buttons in this table. */
export const isAimedAt = (table) => held === table;

/** Sends a table the event "unaimed" when the pointer leaves its buttons, or a key is pressed. */
function aimAt(table) {
  const before = held;
  held = table;
  if (before !== held) before?.dispatchEvent(new Event("unaimed"));
}

addEventListener("pointermove", ({ target }) =>
  aimAt(target.closest?.("td.actions")?.closest("table") ?? null),
);
addEventListener("pointerout", ({ relatedTarget }) => relatedTarget || aimAt(null));
addEventListener("keydown", () => aimAt(null));
