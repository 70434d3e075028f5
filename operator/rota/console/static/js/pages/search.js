// The page that searches the stored logs of all runs. A search is made once, and is not polled.

import { get, queryText } from "../core/api.js";
import { h } from "../core/dom.js";
import { joinWithDots, plural } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { route, runLink, setQuery } from "../core/route.js";
import { selectedNamespace } from "../core/session.js";
import { absoluteTime, notice, placeholder, table } from "../parts/content.js";
import { button, searchBox } from "../parts/controls.js";
import { jobText, namespacePicker, spanPicker } from "../parts/filters.js";

const LINES_AT_ONCE = 200;

/**
 * @typedef {object} Search
 * @property {QueryOf<"/matches">} query
 * @property {Schemas["LogMatch"][]} lines
 * @property {string} [next]
 * @property {boolean} [busy]
 * @property {Failure} [error]
 */

/** @type {Search} */
let current;

addEventListener("hashchange", () => route().page === "search" || (current = null));

/** @type {(here: Place) => Content} */
export function searchPage({ query: { pattern, span = "24h" } }) {
  const query = { namespace: selectedNamespace(), span, pattern };
  if (!pattern) current = null;
  else if (queryText(current?.query ?? {}) !== queryText(query)) searchOn((current = { query, lines: [] }));
  return [
    h("h1.unseen", {}, "Logs"),
    h(
      "div.toolbar",
      {},
      searchBox("Search logs", pattern, (text) => setQuery({ pattern: text })),
      namespacePicker(),
      spanPicker(span),
    ),
    h(
      "section.card",
      {},
      current ? results(current) : placeholder("Search the logs of all ended attempts", "Type a text or an RE2 expression."),
    ),
  ];
}

/** @type {(search: Search) => Promise<void>} */
async function searchOn(search) {
  const enough = search.lines.length + LINES_AT_ONCE;
  search.busy = true;
  try {
    do {
      const page = await get("/matches", { ...search.query, after: search.next });
      search.lines.push(...page.items);
      search.next = page.next;
      redraw();
    } while (search === current && search.next && search.lines.length < enough);
  } catch (error) {
    search.error = error;
  }
  search.busy = false;
  redraw();
}

/** @type {(search: Search) => Content} */
function results(search) {
  const { lines, next, busy, error } = search;
  const state = busy ? "Searching…" : `${plural(lines.length, "line")}${next ? " so far" : ""}`;
  return [
    lines.length > 0 && h("div.stacked.report", {}, table(["Run", "Line", "Ended"], lines.map(row))),
    error
      ? h("div.failure", { role: "alert" }, notice("Invalid", error.message))
      : h(
          "nav.pager",
          { "aria-label": "Pages" },
          h("span.muted", { role: "status" }, state),
          !busy && next && button("Search on", () => searchOn(search)),
        ),
  ];
}

/** @type {(match: Schemas["LogMatch"]) => ViewNode} */
function row({ run, attempt, shard, container, line, finishTime }) {
  const place = joinWithDots(jobText(run.job), container, attempt > 1 && `attempt ${attempt}`, shard > 0 && `shard ${shard}`);
  return h(
    "tr",
    { "data-row": true },
    h("td.name", {}, h("a", { href: runLink(run.job, run) }, run.name), h("small", {}, place)),
    h("td.text", {}, h("code", {}, line)),
    h("td", {}, absoluteTime(finishTime)),
  );
}
