// The items of a task that has forEach: their counts, and the ones that failed.

import { h } from "../core/dom.js";
import { joinWithDots } from "../core/format.js";
import { linkTo } from "../core/route.js";
import { openActionDialog } from "../dialogs/act.js";
import { table } from "./content.js";
import { button } from "./controls.js";

export function itemCounts({ total, succeeded, skipped, failed, running }) {
  return joinWithDots(
    `${succeeded} of ${total} succeeded`,
    skipped > 0 && `${skipped} skipped`,
    failed > 0 && `${failed} failed`,
    running > 0 && `${running} in progress`,
  );
}

export function failedItems(cycle, task, revision) {
  const { failures, failed, indexes } = revision.items;
  const isLatest = revision === task.revisions.at(-1);
  const linkToRun = ({ run, item }) =>
    h("a", { href: linkTo("run", { namespace: cycle.namespace, name: run }) }, item || run);
  const row = (failure) =>
    h(
      "tr",
      { key: failure.index },
      h("td", {}, String(failure.index)),
      h("td", {}, failure.run ? linkToRun(failure) : failure.item),
      h("td.wide", {}, h("span.clip", { title: failure.message }, joinWithDots(failure.reason, failure.message))),
      h(
        "td",
        {},
        isLatest &&
          button("Skip", () => openActionDialog(cycle, task, "Skip", failure.index), {
            symbol: "skip",
            "aria-label": `Skip item ${failure.index}`,
          }),
      ),
    );
  return [
    failures.length > 0 && table(["Index", "Failed item", "Why", ""], failures.map(row)),
    failed > failures.length && h("p.muted.clip", { title: indexes.failed }, `All failed items: ${indexes.failed}`),
  ];
}
