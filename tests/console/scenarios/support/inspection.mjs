// What must hold of any view of the console, in each theme and at each width.

import { deepEqual } from "node:assert/strict";
import axe from "axe-core";

const WIDE = { width: 1280, height: 800 };
const PHONE = { width: 360, height: 740 };
const { SCREENSHOTS } = process.env; // A directory for a picture of each view, if one is wanted.

/** Returns what is wrong with the view that the page shows now. */
export async function faultsOf(page, name) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const faults = [];
  for (const [size, viewport] of Object.entries({ phone: PHONE, wide: WIDE })) {
    await page.setViewportSize(viewport);
    for (const theme of ["dark", "light"]) {
      await page.evaluate(useTheme, theme);
      await page.evaluate(twoFrames);
      const found = [...(await page.evaluate(findings)), ...(await page.evaluate(misfits))];
      faults.push(...found.map((each) => `${name}, ${size}, ${theme}: ${each}`));
      if (SCREENSHOTS)
        await page.screenshot({ path: `${SCREENSHOTS}/${name}-${size}-${theme}.png` });
    }
    faults.push(...(await outOfReach(page)).map((each) => `${name}, ${size}: ${each}`));
  }
  return faults;
}

export const inspect = async (page, name) => deepEqual(await faultsOf(page, name), []);

/** As the picker does, which a dialog covers and the sign-in lacks. */
function useTheme(theme) {
  document.documentElement.style.colorScheme = theme;
}

const twoFrames = () =>
  new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));

/** With all of axe's usual rules, and with those of WCAG 2.2 AA that it leaves off. */
async function findings() {
  const rules = { "target-size": { enabled: true } };
  const { violations } = await axe.run({ rules, preload: false, resultTypes: ["violations"] });
  return violations.flatMap(({ id, nodes }) =>
    nodes.map(({ html, failureSummary }) => `${id} at ${html.slice(0, 120)}: ${failureSummary}`),
  );
}

function misfits() {
  const boxes = [document.documentElement, ...document.querySelectorAll("dialog")];
  const overflowing = boxes.filter((each) => each.scrollWidth > each.clientWidth);
  const foreign = document.querySelectorAll("body script, iframe, img:not(.brand img)");
  return [
    ...overflowing.map((each) => `${each.tagName} scrolls sideways`),
    ...[...foreign].map((each) => `text has become the element ${each.outerHTML}`),
    ...(document.body.innerText.includes("\u202e") ? ["a text can reverse its neighbours"] : []),
  ];
}

/** Walks backwards, because a terminal keeps the key Tab for its shell. */
async function outOfReach(page) {
  const walk = await page.evaluateHandle(() => {
    const scope = document.querySelector("dialog[open]") ?? document;
    // Of a list of tabs only one is a stop, and the arrow keys lead to the others.
    const skipped = ":disabled, [role=tab][aria-selected=false]";
    const controls = [...scope.querySelectorAll("a, button, input, select, textarea, summary")];
    const left = controls.filter((each) => each.checkVisibility() && !each.matches(skipped));
    const walk = {
      left: new Set(left),
      first: left[0],
      unmarked: [],
      before: document.activeElement,
    };
    left.at(-1).focus();
    walk.left.delete(left.at(-1));
    return walk;
  });
  const visit = (walk) => {
    const here = document.activeElement;
    const isMarked = getComputedStyle(here).outlineStyle !== "none" || here.closest(".xterm");
    if (walk.left.delete(here) && !isMarked) walk.unmarked.push(here);
    return here !== walk.first;
  };
  const most = await walk.evaluate(({ left }) => 3 * left.size);
  for (let step = 0; step < most; step++) {
    await page.keyboard.press("Shift+Tab");
    if (!(await walk.evaluate(visit))) break;
  }
  return walk.evaluate(({ left, unmarked, before }) => {
    before.focus();
    scrollTo(0, 0);
    return [
      ...[...left]
        .filter((each) => each.isConnected)
        .map((each) => `no key reaches ${each.outerHTML}`),
      ...unmarked.map((each) => `the focus does not show on ${each.outerHTML}`),
    ];
  });
}
