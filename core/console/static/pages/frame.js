// What is around every page: the sections, the team, and the way out.

import { onConnection } from "../client/events.js";
import { session } from "../client/session.js";
import { h, put } from "../widgets/dom.js";
import { field } from "../widgets/parts.js";
import { themePicker } from "../widgets/theme.js";
import { mayStopTransfers } from "../widgets/transfers.js";
import { teamPicker } from "./team-picker.js";

const GROUPS = [
  ["Sandboxes", "Templates", "Catalogue", "Snapshots", "Volumes", "Secrets"],
  ["Egress", "Events", "Webhooks", "Usage"],
];
const FOR_THE_OPERATOR = ["Nodes", "Teams", "Keys", "Quotas", "Changes"];

export const brand = () =>
  h("span.brand", h("img", { src: "/console/icon.svg", alt: "" }), "SPACE");

export function frame(main) {
  const { operator, team, runtime } = session.me;
  const linkTo = (name) => h("a", { href: `#/${name.toLowerCase()}` }, name);
  const groups = operator ? [...GROUPS, FOR_THE_OPERATOR] : GROUPS;
  const nav = h(
    "nav",
    { "aria-label": "Sections", onclick: ({ target }) => target.hash && showMenu(false) },
    groups.map((names) => h("div", names.map(linkTo))),
  );
  // Only a narrow window has this button. A wide one always shows the menu.
  const toggle = h("button.menu", { onclick: () => showMenu(!isMenuShown()) }, "Menu");
  const isMenuShown = () => toggle.ariaExpanded === "true";
  const showMenu = (isShown) => (toggle.ariaExpanded = String(isShown));
  const connection = h("span.connection", { role: "status" }, "Connecting");
  onConnection((isLive) => {
    put(connection, isLive ? `Live · ${runtime}` : "Reconnecting");
    connection.classList.toggle("live", isLive);
  });
  const footer = h(
    "footer",
    operator ? field("Team", teamPicker()) : h("div.field", h("span", "Team"), h("b", team)),
    field("Theme", themePicker()),
    h("button", { onclick: signOut }, "Sign out"),
  );
  return {
    element: h("div.frame", h("aside", brand(), toggle, nav, footer, connection), main),
    markSection(section) {
      showMenu(false);
      for (const link of nav.querySelectorAll("a")) {
        link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
      }
    },
  };
}

async function signOut() {
  if (await mayStopTransfers()) session.signOut();
}
