// What is around every page: the sections, the team, and the way out.

import { get } from "../client/api.js";
import { onConnection } from "../client/events.js";
import { session } from "../client/session.js";
import { h, put } from "../widgets/dom.js";
import { toastError } from "../widgets/feedback.js";
import { field } from "../widgets/parts.js";
import { themePicker } from "../widgets/theme.js";
import { mayStopTransfers } from "../widgets/transfers.js";

export const brand = () => h("div.brand", h("img", { src: "/console/icon.svg", alt: "" }), "SPACE");

export function frame(main) {
  const { operator, team, runtime } = session.me;
  const sections = ["Sandboxes", "Egress", "Templates", ...(operator ? ["Nodes"] : [])];
  const links = sections.map((name) => h("a", { href: `#/${name.toLowerCase()}` }, name));
  const connection = h("span.connection", { role: "status" }, "Connecting");
  onConnection((isLive) => {
    put(connection, isLive ? `Live · ${runtime}` : "Reconnecting");
    connection.classList.toggle("live", isLive);
  });
  const footer = h(
    "footer",
    operator ? field("Team", teamPicker(team)) : h("div.field", h("span", "Team"), h("b", team)),
    field("Theme", themePicker()),
    h("button", { onclick: signOut }, "Sign out"),
    connection,
  );
  return {
    element: h("div.frame", h("aside", brand(), h("nav", links), footer), main),
    markSection(section) {
      for (const link of links) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    },
  };
}

async function signOut() {
  if (await mayStopTransfers()) session.signOut();
}

function teamPicker(current) {
  const option = ({ name }) => h("option", { value: name, selected: name === current }, name);
  async function onchange() {
    if (await mayStopTransfers()) session.actFor(picker.value);
    else picker.value = current;
  }
  const picker = h("select", { onchange }, option({ name: current }));
  get("/v1/teams").then(({ items }) => put(picker, items.map(option)), toastError);
  return picker;
}
