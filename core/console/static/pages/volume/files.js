// Browsing a volume. It reads only when asked, since in a cluster a read ties the volume to a node.

import { call } from "../../client/api.js";
import { Files } from "../../client/files.js";
import { ask } from "../../widgets/dialog.js";
import { h, put } from "../../widgets/dom.js";
import { actionButton, errorNotice } from "../../widgets/feedback.js";
import { bytes, relative, visible } from "../../widgets/format.js";
import { count, named } from "../../widgets/labels.js";
import { empty, field, muted } from "../../widgets/parts.js";
import { redraw } from "../../widgets/table.js";
import { changeButton, confirmDeletion, textInput } from "../changing.js";
import { listing, pageOf } from "../listing.js";
import { directoriesFirst, downloader, preview, trail, uploader } from "../sandbox/files.js";

const MAX_ENTRIES = 10_000; // What the API lists by default.

export function volumeFiles({ id, is_snapshot }, signal) {
  const base = `/v1/volumes/${id}`;
  const files = new Files(base, signal, "content");
  const lasting = new Files(base, undefined, "content"); // Transfers outlast the page.
  const [toolbar, content, notice] = [h("div.controls"), h("div.stack"), errorNotice()];
  const element = h("div.stack", { tabindex: -1 }, toolbar, notice.element, content);
  let [here, latest, entries, listed] = ["/", 0, null, null];
  const reopen = () => open(here);

  const deleter = (entry) => changeButton("Delete", () => deleteEntry(base, entry), reopen);
  const list = listing({
    signal,
    seconds: 60,
    label: "Files",
    key: ({ path }) => path,
    columns: [
      { title: "Name", cell: (entry) => opener(entry, open), class: "wide" },
      { title: "Size", cell: ({ type, size }) => type === "file" && bytes(size), class: "number" },
      { title: "Modified", cell: ({ modified_at }) => muted(relative(modified_at)) },
      ...(is_snapshot ? [] : [{ title: "Actions", cell: deleter, class: "actions" }]),
    ],
    read: (cursor) => entries && pageOf(entries, cursor),
    whenEmpty: () => empty("Nothing is here"),
  });

  function showDirectory(path, found) {
    entries = found.toSorted(directoriesFirst);
    if (path === listed) list.refresh({ isUrgent: true });
    else list.restart();
    listed = path;
    const note = `Only ${count(MAX_ENTRIES)} of its entries are listed.`;
    put(content, list.element, found.length === MAX_ENTRIES && h("p.summary", note));
    if (is_snapshot) return null;
    const make = changeButton("New directory", () => makeDirectory(base, path), reopen, "");
    return [make, uploader(lasting, path, reopen)];
  }

  async function open(path) {
    const mine = ++latest;
    try {
      const file = await files.describe(path);
      const isDirectory = file.type === "directory";
      const found = await (isDirectory ? files.list(path) : preview(files, file));
      if (mine !== latest) return;
      const hadFocus = element.contains(document.activeElement);
      const staysOnToolbar = file.path === here && toolbar.contains(document.activeElement);
      here = file.path;
      if (!isDirectory) put(content, found);
      const buttons = isDirectory ? showDirectory(here, found) : downloader(lasting, file);
      redraw(toolbar, [trail(here, open), actionButton("Refresh", reopen), buttons]);
      notice.clear();
      if (hadFocus && !staysOnToolbar) element.focus({ preventScroll: true });
    } catch (error) {
      if (mine === latest) notice.show(error);
    }
  }

  put(toolbar, trail(here, open), actionButton("Refresh", reopen));
  reopen();
  return element;
}

function opener({ name, path, type, target }, open) {
  const label = visible(name) + (type === "directory" ? "/" : "");
  if (type === "other" || type === "symlink")
    return muted(label, target && ` → ${visible(target)}`);
  return h("button.link.mono", { class: type, onclick: () => open(path) }, label);
}

const makeDirectory = (base, parent) =>
  ask({
    title: "New directory",
    body: field("Name", textInput("name", { required: true })),
    verb: "Create",
    submit: ({ name }) =>
      call("POST", `${base}/directories`, { query: { path: `${parent}/${name}` } }),
  });

const deleteEntry = (base, { path, type }) =>
  confirmDeletion({
    title: `Delete this ${type === "directory" ? "directory" : "file"}?`,
    body: [named(path), type === "directory" && " and all that is in it", " will be deleted."],
    path: `${base}/files`,
    query: { path },
  });
