// What the gateway allowed and refused: for the team as a page, and for one sandbox as a panel.

import { AuditSearch, isGap } from "../client/audit.js";
import { keepFresh, tailOf } from "../client/fresh.js";
import { h, put } from "../widgets/dom.js";
import { errorNotice } from "../widgets/feedback.js";
import { bytes, clock, visible } from "../widgets/format.js";
import { badge, checkbox, chips, empty, filterBox, heading, muted } from "../widgets/parts.js";
import { table } from "../widgets/table.js";
import { linkTo } from "./sandbox/naming.js";

const MAX_LINES = 500;

const SANDBOX = { title: "Sandbox", cell: ({ sandbox_id }) => linkTo(sandbox_id) };
const COLUMNS = [
  { title: "Time", cell: ({ time }) => muted(clock(time)) },
  SANDBOX,
  { title: "Verdict", cell: ({ verdict }) => badge(verdict) },
  { title: "Kind", cell: ({ kind }) => muted(kind) },
  { title: "Destination", cell: destination, class: "wrapped" },
  { title: "Rule", cell: ({ rule, secrets }) => [visible(rule), chips(secrets)], class: "wrapped" },
  { title: "Sent", cell: ({ sent }) => sent > 0 && bytes(sent), class: "number" },
  { title: "Received", cell: ({ received }) => received > 0 && bytes(received), class: "number" },
];

export function egressPage({ signal }) {
  const { controls, content } = egressLog(signal, COLUMNS, {});
  return h("div.page", heading("Egress", controls), content);
}

export function egressPanel({ signal, id }) {
  const columns = COLUMNS.filter((column) => column !== SANDBOX);
  const { controls, content, refresh } = egressLog(signal, columns, { sandbox: id });
  return { element: h("div.stack", h("div.controls", controls), content), onOpen: refresh };
}

function egressLog(signal, columns, query) {
  const [notice, summary] = [errorNotice(), h("p.summary")];
  const incomplete = h("p.notice", { role: "status", hidden: true });
  const rowClass = (line) => (isRefusal(line) ? "refused" : null);
  const list = table({ label: "Egress log", columns, rowClass });
  const filter = filterBox("Filter by host or rule", onFilter, signal);
  const refusedOnly = checkbox("Refused only", { onchange: onFilter });
  const nothing = empty("No traffic yet", h("p", "Each lookup and connection will be listed."));
  const [noMatch, searching] = [empty("No line matches"), empty("Searching…")];
  const read = tailOf("/v1/audit", { signal, limit: MAX_LINES, query });
  let [latest, search, searched] = [null, null, new AbortController()];

  function onFilter() {
    searched.abort();
    searched = new AbortController();
    const verdicts = refusedOnly.control.checked ? ["refused", "dropped"] : [];
    const terms = verdicts.map((verdict) => ["verdict", verdict]);
    if (filter.value.trim()) terms.push(["search", filter.value.trim()]);
    const options = { signal: AbortSignal.any([signal, searched.signal]), limit: MAX_LINES };
    search = terms.length ? new AuditSearch([...Object.entries(query), ...terms], options) : null;
    draw();
    refresh({ isUrgent: true });
  }

  function isWanted(line) {
    if (refusedOnly.control.checked && !isRefusal(line)) return false;
    return textOf(line).includes(filter.value.trim().toLowerCase());
  }

  /** Until the server has answered, a search has the latest records to go by. */
  function draw() {
    if (!latest) return;
    const lines = search?.lines.length || search?.isDone ? search.lines : latest.toReversed();
    // No filter hides this: a missing record might have matched it.
    const gaps = lines.filter(isGap);
    incomplete.hidden = gaps.length === 0;
    put(incomplete, describeGaps(gaps));
    const matching = lines.filter(isWanted);
    list.update(matching, !search ? nothing : search.isDone ? noMatch : searching);
    put(summary, latest.length > 0 && summaryOf(matching));
  }

  function summaryOf(shown) {
    if (!search) return `${shown.filter(isRefusal).length} refused of the last ${shown.length}`;
    if (!search.isDone) return `${shown.length} so far. Searching older records…`;
    if (search.isFull) return `The newest ${shown.length} that match. Narrow the filter for more.`;
    return `${shown.length} found in the whole log`;
  }

  const refresh = keepFresh({ signal, seconds: 2, notice }, async () => {
    latest = await read();
    if (!search?.isDone) draw();
    await search?.update(latest.at(-1)?.id ?? 0, draw);
  });
  const content = [notice.element, incomplete, list.element, summary];
  return { controls: [filter, refusedOnly], content, refresh };
}

const isRefusal = ({ verdict }) => verdict === "refused";

const textOf = (line) => [line.sandbox_id, line.name, line.address, line.rule].join().toLowerCase();

function describeGaps(gaps) {
  const count = gaps.reduce((sum, { missing }) => sum + (missing ?? 0), 0);
  const amount = count === 1 ? "1 record is" : `${count} records are`;
  const what = count ? amount : "Some records may be";
  return `${what} missing from this part of the log. The lines marked "dropped" say why.`;
}

function destination({ name, address, port }) {
  const host = h("span.mono", visible(name ?? address ?? ""), port ? `:${port}` : null);
  return [host, name && address ? [" ", muted(address)] : null];
}
