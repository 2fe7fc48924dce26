// One volume, and its files.

import { keepFresh } from "../../client/fresh.js";
import { session } from "../../client/session.js";
import { h, put } from "../../widgets/dom.js";
import { errorNotice } from "../../widgets/feedback.js";
import { relative } from "../../widgets/format.js";
import { empty, heading } from "../../widgets/parts.js";
import { redraw } from "../../widgets/table.js";
import { lookUp } from "../changing.js";
import { actionsFor } from "./actions.js";
import { volumeFiles } from "./files.js";
import { fullness, kindOf } from "./naming.js";

export function volumePage({ signal, id: name }) {
  const [notice, actions, summary] = [errorNotice(), h("div.controls"), h("p.summary")];
  const content = h("div");
  let [shownId, browsing] = [undefined, new AbortController()];

  function contentOf(volume) {
    if (!volume) return h("div.card", empty("The team has no such volume"));
    if (session.me.read_only) return h("div.card", empty("A read-only key cannot see files"));
    return volumeFiles(volume, AbortSignal.any([signal, browsing.signal]));
  }

  keepFresh({ signal, seconds: 3, notice }, async () => {
    const volume = await lookUp(`/v1/volumes/${name}`, { signal });
    put(summary, volume && summaryOf(volume));
    if (shownId === (volume?.id ?? null)) return; // A name can pass to another volume.
    shownId = volume?.id ?? null;
    browsing.abort();
    browsing = new AbortController();
    redraw(actions, volume && actionsFor(volume, null, ""));
    put(content, contentOf(volume));
  });

  const title = [h("a.trail", { href: "#/volumes" }, "Volumes"), h("span.mono", name)];
  return h("div.page", h("div", heading(title, actions), summary), notice.element, content);
}

const summaryOf = (volume) => [
  `${kindOf(volume)} · ${fullness(volume)} · made `,
  relative(volume.created_at),
];
