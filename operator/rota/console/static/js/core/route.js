// Reads and changes the URL. It holds all the state of a page, so that reloading, Back and bookmarks work.

import { queryText } from "./api.js";
import { redraw } from "./redraw.js";

/** @returns {Place} */
export function route() {
  const [path, ...query] = location.hash.slice(2).split("?");
  // Chat programs encode the @ in the link to a run.
  const [page, namespace, name] = path.replace("%40", "@").split("/");
  return {
    path,
    page: page || "report",
    namespace,
    name,
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

/** @type {(page: string, subject: Named, query?: Query) => string} */
export const linkTo = (page, { namespace, name }, query = {}) =>
  `#/${page}/${namespace}/${name}${queryText(query)}`;

/** @type {(job: JobRef, query?: Query) => string} */
export const jobLink = (job, query) => linkTo(job.kind === "JobFlow" ? "flow" : "job", job, query);

/**
 * Returns the text that means this very run, even after its name has been used again.
 * @type {(run: {name: string, id?: string}) => string}
 */
export const referenceOf = ({ name, id }) => (id ? `${name}@${id}` : name);

/**
 * Returns the link to a run. For a cycle, that is its flow's page.
 * @type {(job: JobRef, run: {name: string, id?: string}) => string}
 */
export function runLink(job, run) {
  return job.kind === "JobFlow"
    ? jobLink(job, { cycle: referenceOf(run) })
    : linkTo("run", { namespace: job.namespace, name: referenceOf(run) });
}

/**
 * Returns the link to the run or cycle that has caused another. The name of its Job or flow is not known.
 * @type {(namespace: string, cause: Schemas["CauseRecord"]) => string}
 */
export const causeLink = (namespace, cause) =>
  linkTo(cause.kind === "JobFlow" ? "cycle" : "run", { namespace, name: referenceOf(cause) });

/** @type {(run: Run) => JobRef} */
export const jobOf = (run) => ({ kind: run.kind, namespace: run.namespace, name: run.job });

/** @type {(changes: Query) => string} */
export function linkWith(changes) {
  const { path, query } = route();
  return `#/${path}${queryText({ ...query, ...changes })}`;
}

/** @type {(changes: Query) => void} */
export function setQuery(changes) {
  history.replaceState(null, "", linkWith(changes));
  redraw();
}

/**
 * Writes into the URL what the page has chosen by itself, so that the choice no longer follows the data.
 * @type {(choices: Query) => void}
 */
export function pinInQuery(choices) {
  const link = linkWith(choices);
  if (link !== linkWith({})) history.replaceState(null, "", link);
}

/** @type {(link: string) => void} */
export function navigate(link) {
  location.hash = link;
}
