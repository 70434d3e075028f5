// Starts the console, and draws the page that the URL names.

import { storeKeyFromUrl } from "./core/api.js";
import { patch } from "./core/dom.js";
import { dropFeeds, dropUnusedFeeds, isLockedOut } from "./core/feeds.js";
import { listenToKeys } from "./core/keyboard.js";
import { listenForTips } from "./core/overlays.js";
import { preference } from "./core/preferences.js";
import { redraw, setDrawFunction } from "./core/redraw.js";
import { route } from "./core/route.js";
import { openSession, session } from "./core/session.js";
import { flowPage } from "./pages/flow.js";
import { historyPage } from "./pages/history.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { runPage } from "./pages/run.js";
import { timelinePage } from "./pages/timeline.js";
import { placeholder } from "./parts/content.js";
import { frame, lockedOut } from "./parts/frame.js";

const PAGES = new Map(
  Object.entries({
    jobs: jobsPage,
    timeline: timelinePage,
    runs: historyPage,
    job: jobPage,
    run: runPage,
    flow: flowPage,
  }),
);
const noPage = () => placeholder("There is no such page");

let drawnPath = null;
let drawnCursor;

function draw() {
  const here = route();
  const moved = drawnPath !== null && here.path !== drawnPath;
  if (moved) dropFeeds();
  drawnPath = here.path;
  document.documentElement.dataset.theme = preference("theme");
  document.title = `${here.name ?? here.page[0].toUpperCase() + here.page.slice(1)} · Rota`;
  patch(document.getElementById("app"), view(here));
  dropUnusedFeeds();
  if (moved || here.query.after !== drawnCursor) scrollTo(0, 0);
  drawnCursor = here.query.after;
  if (moved) document.querySelector("main")?.focus({ preventScroll: true });
}

function view(here) {
  if (!session.known) return session.error ? lockedOut(session.error) : placeholder("Connecting…");
  const page = (PAGES.get(here.page) ?? noPage)(here);
  return isLockedOut() ? lockedOut() : frame(here, page);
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
