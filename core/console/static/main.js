// Shows the sign-in until there is a key that works, and from then on the page in the address.

import { get } from "./client/api.js";
import { followTeam } from "./client/events.js";
import { session } from "./client/session.js";
import { egressPage } from "./pages/egress.js";
import { frame } from "./pages/frame.js";
import { nodesPage } from "./pages/nodes.js";
import { sandboxPage } from "./pages/sandbox/page.js";
import { sandboxesPage } from "./pages/sandboxes.js";
import { signInPage } from "./pages/sign-in.js";
import { templatePage } from "./pages/template.js";
import { templatesPage } from "./pages/templates.js";
import { h } from "./widgets/dom.js";
import { ignoreSecondClicks } from "./widgets/pointer.js";
import { applyTheme } from "./widgets/theme.js";

// Any site can link to these addresses, so opening one must change nothing.
const ROUTES = [
  [/^#\/sandboxes\/(\w+)$/, "sandboxes", sandboxPage],
  [/^#\/egress$/, "egress", egressPage],
  [/^#\/templates$/, "templates", templatesPage],
  [/^#\/templates\/(\w+)$/, "templates", templatePage],
  [/^#\/nodes$/, "nodes", nodesPage],
  [/^/, "sandboxes", sandboxesPage],
];

const app = document.getElementById("app");
let visit = new AbortController();

async function start() {
  if (!session.key) return app.replaceChildren(signInPage({ onKey: start }));
  try {
    session.me = await get("/v1/me");
  } catch (error) {
    session.forget();
    return app.replaceChildren(signInPage({ onKey: start, refusal: error.message }));
  }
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
