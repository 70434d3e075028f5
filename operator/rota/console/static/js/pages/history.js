// The page that lists the latest runs or cycles of all Jobs.

import { h } from "../core/dom.js";
import { feed } from "../core/feeds.js";
import { jobOf } from "../core/route.js";
import { rememberNamespaces, selectedNamespace } from "../core/session.js";
import { whenLoaded } from "../parts/content.js";
import { segments } from "../parts/controls.js";
import { jobText, namespacePicker } from "../parts/filters.js";
import { phasePicker, runTable } from "../parts/runs.js";

const KINDS = [{ text: "Runs" }, { value: "JobFlow", text: "Cycles" }];

/** @type {(here: Place) => Content} */
export function historyPage({ query: { kind, phase, after } }) {
  const runs = feed("/history", { namespace: selectedNamespace(), kind, phase, after });

  rememberNamespaces(runs.data?.items ?? []);
  return [
    h("h1.unseen", {}, "Runs"),
    h("div.toolbar", {}, namespacePicker(), phasePicker(phase), segments("Kind", "kind", KINDS)),
    h(
      "section.card",
      { "aria-busy": !runs.time && !runs.error },
      whenLoaded(runs, (page) => runTable(page, { jobText: (run) => jobText(jobOf(run)) })),
    ),
  ];
}
