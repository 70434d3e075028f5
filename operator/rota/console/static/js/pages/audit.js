// The page that lists who did what.

import { h } from "../core/dom.js";
import { feed } from "../core/feeds.js";
import { inChosenZone } from "../core/format.js";
import { jobLink, linkWith, runLink, setQuery } from "../core/route.js";
import { selectedNamespace } from "../core/session.js";
import { absoluteTime, placeholder, table, whenLoaded } from "../parts/content.js";
import { picker } from "../parts/controls.js";
import { jobText, namespacePicker, spanPicker } from "../parts/filters.js";

const ACTIONS = "Start Stop Pause Resume Prioritize Repair Approve Reject Create Edit Delete".split(" ");

/** @type {(here: Place) => Content} */
export function auditPage({ query: { span = "24h", action, after } }) {
  const entries = feed("/audit", { namespace: selectedNamespace(), span, action, after });
  const options = [["", "Any action"], ...ACTIONS.map((name) => [name, name])];
  const actionPicker = picker("Action", options, action, (chosen) => setQuery({ action: chosen, after: null }));
  return [
    h("h1.unseen", {}, "Audit"),
    h("div.toolbar", {}, namespacePicker(), spanPicker(span), actionPicker),
    h(
      "section.card",
      {},
      whenLoaded(entries, (page) => [
        page.items.length
          ? h("div.stacked", {}, table(["Object", "Action", "By", "Detail", "Time"], page.items.map(row)))
          : placeholder("Nothing was done in that time"),
        (after || page.next) &&
          h(
            "nav.pager",
            { "aria-label": "Pages" },
            after && h("a.button", { href: linkWith({ after: null }) }, "Newest"),
            page.next && h("a.button", { href: linkWith({ after: page.next }) }, "Older"),
          ),
      ]),
    ),
  ];
}

/** @type {(entry: Schemas["AuditRecord"]) => ViewNode} */
function row({ time, action, job, kind, name, requestedBy, verified, reason, detail }) {
  const href = kind.endsWith("Run") ? runLink(job, { name }) : jobLink(job);
  return h(
    "tr",
    { "data-row": true },
    h("td.name", {}, h("a", { href }, name), h("small", {}, kind === job.kind ? kind : `${kind} of ${jobText(job)}`)),
    h("td", {}, action),
    h(
      "td.text",
      {},
      requestedBy ? [requestedBy, h("small", {}, verified ? "verified" : "not verified")] : h("span.muted", {}, "Unknown"),
    ),
    h("td.text", {}, inChosenZone(detail), reason && h("small", {}, reason)),
    h("td", {}, absoluteTime(time)),
  );
}
