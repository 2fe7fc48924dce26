// Browsing a sandbox's files. Their content is shown as text or saved, and never rendered.

import { Files } from "../../client/files.js";
import { ask } from "../../widgets/dialog.js";
import { h, put } from "../../widgets/dom.js";
import { actionButton, errorNotice, toast } from "../../widgets/feedback.js";
import { MIB, bytes, relative, visible } from "../../widgets/format.js";
import { empty, muted } from "../../widgets/parts.js";
import { saveAs } from "../../widgets/saving.js";
import { table } from "../../widgets/table.js";
import { transfer } from "../../widgets/transfers.js";

const MAX_ROWS = 1000;
const MAX_VIEWED = MIB / 4;
const MAX_DOWNLOADED = 256 * MIB;

export function filesPanel({ signal, path, watch, isRunning }) {
  const files = new Files(path, signal);
  const lasting = new Files(path); // For transfers, which go on when the user leaves the page.
  const [toolbar, content, notice] = [h("div.controls"), h("div.stack"), errorNotice()];
  const browser = h("div.stack", { tabindex: -1 }, toolbar, notice.element, content);
  const element = h("div");
  let [here, latest] = [".", 0];

  async function open(target = here) {
    const mine = ++latest;
    try {
      const file = await files.describe(target);
      const entries = await entriesOf(files, file);
      const shown = entries ? listing(entries, open) : await preview(files, file);
      if (mine !== latest) return;
      const hadFocus = browser.contains(document.activeElement);
      here = file.path;
      const button = entries ? uploader(lasting, here, open) : downloader(lasting, file);
      put(toolbar, trail(here, open), actionButton("Refresh", open), button);
      put(content, shown);
      notice.clear();
      if (hadFocus) browser.focus({ preventScroll: true });
    } catch (error) {
      if (mine === latest) notice.show(error);
    }
  }

  // Any request would wake a sandbox that wakes on traffic.
  watch(({ state }) => {
    if (!isRunning()) put(element, h("div.card", empty(`The sandbox is ${state}`)));
    else if (!element.contains(browser)) {
      put(element, browser);
      if (element.isConnected) open();
    }
  });
  return { element, onOpen: () => isRunning() && open() };
}

/** Null unless it is a directory, or a link to one. */
async function entriesOf(files, { type, path }) {
  if (type === "directory") return files.list(path);
  return type === "symlink" ? files.list(path).catch(() => null) : null;
}

export function trail(path, open) {
  const names = path.split("/").filter(Boolean);
  const step = (label, depth) =>
    h("button.link", { onclick: () => open(`/${names.slice(0, depth).join("/")}`) }, label);
  const steps = names.map((name, index) => [index > 0 && "/", step(visible(name), index + 1)]);
  return h("nav.path.mono", { "aria-label": "Path" }, step("/", 0), steps);
}

function listing(entries, open) {
  function name({ name, path, type, target }) {
    const label = visible(name) + (type === "directory" ? "/" : "");
    if (type === "other") return muted(label); // Reading a pipe or a device may never end.
    const link = h("button.link.mono", { class: type, onclick: () => open(path) }, label);
    return [link, target && muted(` → ${visible(target)}`)];
  }
  const columns = [
    { title: "Name", cell: name, class: "wide" },
    { title: "Size", cell: ({ type, size }) => type === "file" && bytes(size), class: "number" },
    { title: "Owner", cell: ({ owner }) => muted(visible(owner)), class: "clipped" },
    { title: "Mode", cell: ({ mode }) => muted(mode) },
    { title: "Modified", cell: ({ modified_at }) => muted(relative(modified_at)) },
  ];
  const list = table({ label: "Files", columns, key: ({ path }) => path });
  list.update(entries.toSorted(directoriesFirst).slice(0, MAX_ROWS), empty("Nothing is here"));
  const isCut = entries.length > MAX_ROWS;
  return [list.element, isCut && h("p.summary", `The first ${MAX_ROWS} of ${entries.length}.`)];
}

export const directoriesFirst = (a, b) =>
  (b.type === "directory") - (a.type === "directory") || a.name.localeCompare(b.name);

export async function preview(files, { path }) {
  const { blob, isWhole } = await files.read(path, MAX_VIEWED);
  const text = await blob.text();
  if (!text) return h("div.card", empty("This file is empty"));
  if (text.includes("\0")) return h("div.card", empty("This file is not text"));
  return [
    h("pre.card.text", { tabindex: 0 }, visible(text.replaceAll("\r\n", "\n"))),
    !isWhole && h("p.summary", `The first ${bytes(MAX_VIEWED)}. Download it for the rest.`),
  ];
}

export function downloader(files, { name, path, size }) {
  async function download() {
    const { blob, isWhole } = size > MAX_DOWNLOADED ? {} : await files.read(path, MAX_DOWNLOADED);
    if (!isWhole) throw new Error(`It is over ${bytes(MAX_DOWNLOADED)}. Fetch it with an SDK.`);
    saveAs(name, blob);
  }
  return actionButton("Download", () => transfer(`Downloading ${visible(name)}`, download));
}

export function uploader(files, directory, onDone) {
  async function upload(file) {
    const [name, path] = [visible(file.name), `${directory}/${file.name}`];
    const question = { title: "Replace this file?", body: h("p.mono", name), verb: "Replace" };
    // The listing may be old, so the sandbox is asked.
    if ((await files.exists(path)) && !(await ask(question))) {
      return toast(`${name} was not uploaded.`);
    }
    await files.write(path, file);
    toast(`Uploaded ${name}.`);
  }
  async function onchange() {
    button.ariaBusy = "true";
    for (const file of [...picker.files]) {
      await transfer(`Uploading ${visible(file.name)}`, () => upload(file));
    }
    onDone();
  }
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange });
  const button = h("button", { onclick: () => picker.click() }, "Upload");
  return [button, picker];
}
