// The cards that show what has changed since the last success, and the template that an attempt has run.

import { h } from "../core/dom.js";
import { feed, SLOW_POLL_SECONDS } from "../core/feeds.js";
import { jobOf, referenceOf, route, runLink, setQuery } from "../core/route.js";
import { asText, card, placeholder, table, whenLoaded } from "./content.js";
import { button } from "./controls.js";

/**
 * Draws nothing unless the run has failed, and an earlier one has succeeded.
 * @type {(run: Run) => Content}
 */
export function changesCard(run) {
  if (run.phase !== "Failed") return null;
  const subject = { namespace: run.namespace, name: referenceOf(run), kind: run.kind };
  const changes = feed("/changes", subject, SLOW_POLL_SECONDS).data;
  if (!changes?.lastSuccess) return null;
  /** @type {(value: unknown) => ViewNode} */
  const cell = (value) => h("td.text", {}, value == null ? h("span.muted", {}, "not set") : h("code", {}, asText(value)));
  const rows = changes.items.map((change) => h("tr", {}, h("td.text", {}, change.field), cell(change.old), cell(change.new)));
  return card(
    "Changed since the last success",
    h("a", { href: runLink(jobOf(run), changes.lastSuccess) }, changes.lastSuccess.name),
    rows.length ? h("div.stacked.report", {}, table(["Field", "Then", "Now"], rows)) : placeholder("Rota sees no change"),
    changes.omitted > 0 && placeholder(`And ${changes.omitted} more`),
    changes.notCompared && placeholder(`The specs were not compared, because ${changes.notCompared}`),
  );
}

/** @type {(run: Run, attempt: Attempt) => ViewNode} */
export function templateCard(run, { number, shard }) {
  const open = Boolean(route().query.template);
  const toggle = button(open ? "Hide" : "Show", () => setQuery({ template: open ? null : "yes" }), {
    class: "plain",
    "aria-expanded": open,
  });
  const subject = { namespace: run.namespace, name: referenceOf(run), attempt: number, shard };
  return card(
    "Template that ran",
    toggle,
    open &&
      whenLoaded(feed("/template", subject, SLOW_POLL_SECONDS), ({ template, worker, unavailable }) =>
        unavailable
          ? placeholder(`It cannot be shown, because ${unavailable}`)
          : h("pre.template", { tabindex: 0 }, JSON.stringify(template ?? worker, null, 2)),
      ),
  );
}
