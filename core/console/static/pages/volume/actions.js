// Making, copying, mounting and deleting volumes.

import { call, callOnce, remove } from "../../client/api.js";
import { amountInput, sizeFrom } from "../../widgets/amounts.js";
import { ask } from "../../widgets/dialog.js";
import { h } from "../../widgets/dom.js";
import { toast } from "../../widgets/feedback.js";
import { named } from "../../widgets/labels.js";
import { checkbox, field } from "../../widgets/parts.js";
import { changeButton, confirmDeletion, textInput } from "../changing.js";
import { addressOf } from "../sandbox/naming.js";
import { kindOf, linkTo } from "./naming.js";

const COPIES = {
  snapshots: ["Take a snapshot", "Take", "It can be mounted, read and cloned, but never changed."],
  clones: ["Clone", "Clone", "It starts with the same files, and changes on its own."],
};

export const actionsFor = (volume, onDone, kind) => [
  changeButton("Mount", () => mount(volume), null, kind),
  !volume.is_snapshot && changeButton("Snapshot", () => copy(volume, "snapshots"), onDone, kind),
  changeButton("Clone", () => copy(volume, "clones"), onDone, kind),
  changeButton("Delete", () => deleteVolume(volume), onDone, kind),
];

const nameField = () => field("Name", textInput("name", { required: true }));

const report = (made) => made && toast("Made ", linkTo(made.name), ".");

export function createVolume() {
  const size = amountInput({ name: "size", placeholder: "Default" });
  const submit = ({ name, size }) =>
    call("POST", "/v1/volumes", { json: { name: name.trim(), size_mb: sizeFrom(size) } });
  const body = [nameField(), field("Size in MiB, or a size such as 2 GiB", size)];
  return ask({ title: "New volume", body, verb: "Create", submit }).then(report);
}

function copy({ id, name }, kind) {
  const [title, verb, advice] = COPIES[kind];
  return ask({
    title,
    body: [h("p", "This makes a copy of ", named(name), `. ${advice}`), nameField()],
    verb,
    submit: ({ name }) =>
      call("POST", `/v1/volumes/${id}/${kind}`, { json: { name: name.trim() } }),
  }).then(report);
}

async function mount({ name, is_snapshot }) {
  function submit({ template, path, isReadOnly }) {
    const volumes = [{ name, path, read_only: Boolean(isReadOnly) }];
    return callOnce("POST", "/v1/sandboxes", { json: { template: template.trim(), volumes } });
  }
  const sandbox = await ask({
    title: "Mount in a new sandbox",
    body: [
      field("Template", textInput("template", { value: "base", required: true })),
      field("Path", textInput("path", { value: `/mnt/${name}`, required: true })),
      !is_snapshot && checkbox("Read only", { name: "isReadOnly" }),
    ],
    verb: "Create",
    submit,
    undo: ({ id }) => remove(`/v1/sandboxes/${id}`),
  });
  if (sandbox) location.hash = addressOf(sandbox.id);
}

async function deleteVolume(volume) {
  const isGone = await confirmDeletion({
    title: `Delete this ${kindOf(volume).toLowerCase()}?`,
    body: [
      named(volume.name),
      " and all of its files will be deleted. Sandboxes that have it keep it until they end.",
    ],
    path: `/v1/volumes/${volume.id}`,
  });
  if (isGone) location.hash = "#/volumes";
}
