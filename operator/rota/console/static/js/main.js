// Starts the console, and draws the page that the URL names.

import { storeKeyFromUrl } from "./core/api.js";
import { patch } from "./core/dom.js";
import { dropFeeds, dropUnusedFeeds, isLockedOut } from "./core/feeds.js";
import { listenToKeys } from "./core/keyboard.js";
import { listenForTips } from "./core/overlays.js";
import { preference } from "./core/preferences.js";
import { redraw, setDrawFunction } from "./core/redraw.js";
import { route } from "./core/route.js";
import { enterNamespace, openSession, selectedNamespace, session } from "./core/session.js";
import { auditPage } from "./pages/audit.js";
import { cyclePage } from "./pages/cycle.js";
import { flowPage } from "./pages/flow.js";
import { historyPage } from "./pages/history.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { reportPage } from "./pages/report.js";
import { runPage } from "./pages/run.js";
import { searchPage } from "./pages/search.js";
import { timelinePage } from "./pages/timeline.js";
import { triggerPage } from "./pages/trigger.js";
import { lockedOut, noNamespace, signedInPage } from "./parts/access.js";
import { placeholder } from "./parts/content.js";
import { frame } from "./parts/frame.js";

const LISTS = new Map(
  Object.entries({
    report: reportPage,
    jobs: jobsPage,
    timeline: timelinePage,
    runs: historyPage,
    search: searchPage,
    audit: auditPage,
  }),
);
const OBJECT_PAGES = new Map(
  Object.entries({ job: jobPage, run: runPage, flow: flowPage, cycle: cyclePage, trigger: triggerPage }),
);

/** @type {string} */
let drawnPath = null;
/** @type {string} */
let drawnCursor;

function draw() {
  const here = route();
  const moved = drawnPath !== null && here.path !== drawnPath;
  if (moved) dropFeeds();
  drawnPath = here.path;
  document.documentElement.dataset.theme = preference("theme");
  document.title = `${here.name?.split("@")[0] ?? here.page[0].toUpperCase() + here.page.slice(1)} · Rota`;
  patch(document.getElementById("app"), view(here));
  dropUnusedFeeds();
  if (moved || here.query.after !== drawnCursor) scrollTo(0, 0);
  drawnCursor = here.query.after;
  if (moved) document.querySelector("main")?.focus({ preventScroll: true });
}

/** @type {(here: Place) => Content} */
function view(here) {
  if (!session.known) return session.error ? lockedOut(session.error) : placeholder("Connecting…");
  const page = pageAt(here);
  return isLockedOut() || session.error?.status === 401 ? lockedOut() : frame(here, page);
}

/** @type {(here: Place) => Content} */
function pageAt(here) {
  if (LISTS.has(here.page)) return selectedNamespace() ? LISTS.get(here.page)(here) : noNamespace();
  if (here.page === "signed-in") return signedInPage();
  if (!OBJECT_PAGES.has(here.page) || !here.name) return placeholder("There is no such page");
  enterNamespace(here.namespace);
  return OBJECT_PAGES.get(here.page)(here);
}

setDrawFunction(draw);
storeKeyFromUrl();
openSession();
listenToKeys();
listenForTips();
addEventListener("hashchange", () => (storeKeyFromUrl() ? location.reload() : redraw()));
// Reload when another tab stores a new key. It belongs to a new console, which may be for another cluster.
addEventListener("storage", ({ key }) => key === "rota.key" && location.reload());
// Redraw every second, so that relative times and running durations advance.
setInterval(redraw, 1000);
