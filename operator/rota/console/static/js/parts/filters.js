// The filters that choose which Jobs a list shows.

import { h } from "../core/dom.js";
import { feed, SLOW_POLL_SECONDS } from "../core/feeds.js";
import { setQuery } from "../core/route.js";
import {
  ALL_NAMESPACES,
  mayAskForAllNamespaces,
  selectedNamespace,
  selectNamespace,
  session,
} from "../core/session.js";
import { openNamespaceDialog } from "../dialogs/namespace.js";
import { placeholder } from "./content.js";
import { button, picker, searchBox, segments } from "./controls.js";

const OTHER_NAMESPACE = "+";
const SPANS = ["1h", "12h", "24h", "3d", "7d", "30d"];
const STATES = [
  ["All"],
  ["Failing", "bad"],
  ["Running", "busy"],
  ["Queued", "held"],
  ["Paused", "held"],
  ["Invalid", "bad"],
];

/** @type {(query: Query) => QueryOf<"/jobs">} */
export const jobQuery = ({ search, state, after }) => ({
  namespace: selectedNamespace(),
  search: search?.trim(),
  state,
  after,
});

/** @type {(job: Named) => string} */
export const jobText = ({ namespace, name }) => (selectedNamespace() === ALL_NAMESPACES ? `${namespace}/${name}` : name);

/** @type {(chosen: string) => ViewNode} */
export function spanPicker(chosen) {
  const options = [...new Set([...SPANS, chosen])].map((span) => [span, `Last ${span}`]);
  return picker("Time", options, chosen, (span) => setQuery({ span, after: null }));
}

export function namespacePicker() {
  const chosen = selectedNamespace();
  const all =
    mayAskForAllNamespaces() || chosen === ALL_NAMESPACES ? [[ALL_NAMESPACES, "All namespaces"]] : [];
  const known = [...session.namespaces].sort().map((name) => [name, name]);
  return picker(
    "Namespace",
    [...all, ...known, [OTHER_NAMESPACE, "Another…"]],
    chosen,
    (name) => (name === OTHER_NAMESPACE ? openNamespaceDialog() : selectNamespace(name)),
    { "aria-keyshortcuts": "n" },
  );
}

/** @type {(query: Query, otherTools?: Content) => ViewNode} */
export function jobFilters(query, otherTools) {
  const counts = feed(
    "/counts",
    { namespace: selectedNamespace(), search: query.search?.trim() },
    SLOW_POLL_SECONDS,
  ).data;
  const states = STATES.map(([text, tone]) => ({
    text,
    tone,
    value: tone && text.toLowerCase(),
    count: counts?.[text.toLowerCase()],
  }));
  return h(
    "div.toolbar",
    {},
    searchBox("Search Jobs", query.search, (search) => setQuery({ search, after: null })),
    namespacePicker(),
    otherTools,
    segments("State", "state", states),
  );
}

/** @type {(query: Query) => ViewNode} */
export function noJobs({ search, state, after }) {
  const everywhere = selectedNamespace() === ALL_NAMESPACES;
  const widen =
    !everywhere &&
    mayAskForAllNamespaces() &&
    button("Look in all namespaces", () => selectNamespace(ALL_NAMESPACES));
  const clear = button("Clear the filters", () => setQuery({ search: null, state: null, after: null }));
  if (search || state || after) return placeholder("No Job matches", clear, widen);
  return placeholder(
    everywhere ? "No Jobs yet" : `No Jobs in ${selectedNamespace()}`,
    h("span", {}, "Apply one, or convert CronJobs with ", h("code", {}, "rota import cronjob"), "."),
    widen,
  );
}
