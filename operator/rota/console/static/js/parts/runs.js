// A table of runs or cycles, newest first.

import { h } from "../core/dom.js";
import { duration, elapsedSeconds, joinWithDots } from "../core/format.js";
import { jobLink, jobOf, runLink, setQuery } from "../core/route.js";
import { openStopDialog } from "../dialogs/stop.js";
import { absoluteTime, placeholder, progressBar, table } from "./content.js";
import { button, pager, picker } from "./controls.js";
import { badge, isFinished, PHASES, reasonOf } from "./states.js";

export function phasePicker(chosen) {
  const options = [["", "Any phase"], ...PHASES.map((phase) => [phase, phase])];
  return picker("Phase", options, chosen, (phase) => setQuery({ phase, after: null }));
}

/**
 * Draws the table. If it spans several Jobs, `jobText` returns the text for each row's Job. `cursor` is
 * passed to `pager`.
 */
export function runTable(page, { jobText, cursor } = {}) {
  if (!page.items.length) return [placeholder("None"), pager(page, cursor)];
  const columns = [
    "Name",
    ...(jobText ? ["Job"] : []),
    "Phase",
    "Detail",
    "Due",
    ["Took", "amount"],
    [h("span.unseen", {}, "Actions")],
  ];
  return [
    table(
      columns,
      page.items.map((run) => row(run, jobText)),
    ),
    pager(page, cursor),
  ];
}

export const startedBy = (run) =>
  run.schedule
    ? `${run.origin === "Schedule" ? "schedule" : "backfill of"} ${run.schedule}`
    : run.task
      ? `task ${run.task}`
      : (run.requestedBy ?? "a request");

function row(run, jobText) {
  const open = !isFinished(run.phase);
  const detail =
    run.phase === "Queued" ? run.message || run.reason : joinWithDots(reasonOf(run), run.message);
  const source = joinWithDots(
    run.kind === "JobFlow" && run.cycle != null && `cycle ${run.cycle}`,
    startedBy(run),
    run.group !== "default" && `group ${run.group}`,
    run.priority !== 0 && `priority ${run.priority}`,
    run.attempt > 1 && run.kind === "Job" && `attempt ${run.attempt}`,
  );
  return h(
    "tr",
    { key: `${run.namespace}/${run.name}/${run.createTime}`, "data-row": true },
    h("td.name", {}, h("a", { href: runLink(jobOf(run), run.name) }, run.name), h("small", {}, source)),
    jobText && h("td.name", {}, h("a.subtle", { href: jobLink(jobOf(run)) }, jobText(run))),
    h("td", {}, badge(run.phase)),
    h(
      "td.wide",
      {},
      open && run.progress ? progressBar(run.progress, run.phase) : h("span.clip", { title: detail }, detail),
    ),
    h("td", {}, absoluteTime(run.scheduledTime)),
    h("td.amount", {}, duration(elapsedSeconds(run))),
    h(
      "td.actions",
      {},
      open &&
        button("Stop", () => openStopDialog(run), {
          class: "plain",
          symbol: "stop",
          shortcut: "s",
          "aria-label": `Stop ${run.name}`,
        }),
    ),
  );
}
