// Shows the sign-in until there is a key that works, and from then on the page in the address.

import { followTeam } from "./client/events.js";
import { cataloguePage } from "./pages/catalogue.js";
import { egressPage } from "./pages/egress.js";
import { eventsPage } from "./pages/events.js";
import { frame } from "./pages/frame.js";
import { nodesPage } from "./pages/nodes.js";
import { changesPage } from "./pages/operator/changes.js";
import { keysPage } from "./pages/operator/keys.js";
import { quotasPage } from "./pages/operator/quotas.js";
import { teamsPage } from "./pages/operator/teams.js";
import { sandboxPage } from "./pages/sandbox/page.js";
import { sandboxesPage } from "./pages/sandboxes.js";
import { secretsPage } from "./pages/secrets.js";
import { signIn } from "./pages/sign-in.js";
import { snapshotsPage } from "./pages/snapshots.js";
import { templatePage } from "./pages/template.js";
import { templatesPage } from "./pages/templates.js";
import { usagePage } from "./pages/usage.js";
import { volumePage } from "./pages/volume/page.js";
import { volumesPage } from "./pages/volumes.js";
import { webhookPage } from "./pages/webhook/page.js";
import { webhooksPage } from "./pages/webhooks.js";
import { h } from "./widgets/dom.js";
import { ignoreSecondClicks } from "./widgets/pointer.js";
import { applyTheme } from "./widgets/theme.js";

// Any site can link to these addresses, so opening one must change nothing on the server.
const ROUTES = [
  [/^#\/sandboxes\/(\w+)$/, "sandboxes", sandboxPage],
  [/^#\/egress$/, "egress", egressPage],
  [/^#\/templates$/, "templates", templatesPage],
  [/^#\/templates\/(\w+)$/, "templates", templatePage],
  [/^#\/catalogue$/, "catalogue", cataloguePage],
  [/^#\/snapshots$/, "snapshots", snapshotsPage],
  [/^#\/volumes$/, "volumes", volumesPage],
  [/^#\/volumes\/([\w-]+)$/, "volumes", volumePage],
  [/^#\/secrets$/, "secrets", secretsPage],
  [/^#\/events$/, "events", eventsPage],
  [/^#\/webhooks$/, "webhooks", webhooksPage],
  [/^#\/webhooks\/([\w-]+)$/, "webhooks", webhookPage],
  [/^#\/usage$/, "usage", usagePage],
  [/^#\/nodes$/, "nodes", nodesPage],
  [/^#\/teams$/, "teams", teamsPage],
  [/^#\/keys$/, "keys", keysPage],
  [/^#\/quotas$/, "quotas", quotasPage],
  [/^#\/changes$/, "changes", changesPage],
  [/^/, "sandboxes", sandboxesPage],
];

const app = document.getElementById("app");
let visit = new AbortController();

async function start() {
  await signIn(app);
  const main = h("main", { tabindex: -1 });
  const { element, markSection } = frame(main);
  app.replaceChildren(element);
  followTeam();
  addEventListener("hashchange", () => markSection(show(main)));
  markSection(show(main));
}

function show(main) {
  visit.abort();
  visit = new AbortController();
  const [pattern, section, page] = ROUTES.find(([pattern]) => pattern.test(location.hash));
  const [, id] = location.hash.match(pattern);
  main.replaceChildren(page({ signal: visit.signal, id }));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  document.title = `${id ?? main.querySelector("h1").textContent} · SPACE`;
  return section;
}

addEventListener("pagehide", () => visit.abort());
// A page that the Back button restores has stopped its work, and may hold a forgotten key.
addEventListener("pageshow", (event) => event.persisted && location.reload());
applyTheme();
ignoreSecondClicks();
start();
