// Reads and changes the URL. It holds all the state of a page, so that reloading, Back and bookmarks work.

import { queryText } from "./api.js";
import { redraw } from "./redraw.js";

export function route() {
  const [path, ...query] = location.hash.slice(2).split("?");
  const [page, namespace, name] = path.split("/");
  return {
    path,
    page: page || "jobs",
    namespace,
    name,
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

export const linkTo = (page, { namespace, name }, query = {}) =>
  `#/${page}/${namespace}/${name}${queryText(query)}`;

export const jobLink = (job, query) => linkTo(job.kind === "JobFlow" ? "flow" : "job", job, query);

/** Returns the link to a run. For a cycle, that is its flow's page. */
export function runLink(job, name) {
  return job.kind === "JobFlow"
    ? jobLink(job, { cycle: name })
    : linkTo("run", { namespace: job.namespace, name });
}

export const jobOf = (run) => ({ kind: run.kind, namespace: run.namespace, name: run.job });

export function linkWith(changes) {
  const { path, query } = route();
  return `#/${path}${queryText({ ...query, ...changes })}`;
}

export function setQuery(changes) {
  history.replaceState(null, "", linkWith(changes));
  redraw();
}

export function navigate(link) {
  location.hash = link;
}
