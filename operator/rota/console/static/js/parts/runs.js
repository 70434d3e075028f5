// A table of runs or cycles, newest first, and the words for what has started one.

import { h } from "../core/dom.js";
import { duration, elapsedSeconds, inChosenZone, joinWithDots } from "../core/format.js";
import { causeLink, jobLink, jobOf, linkTo, runLink, setQuery } from "../core/route.js";
import { stopButton } from "../dialogs/stop.js";
import { absoluteTime, placeholder, progressBar, table } from "./content.js";
import { pager, picker } from "./controls.js";
import { badge, isFinished, PHASES, reasonOf } from "./states.js";

/** @type {(chosen?: string) => ViewNode} */
export function phasePicker(chosen) {
  const options = [["", "Any phase"], ...PHASES.map((phase) => [phase, phase])];
  return picker("Phase", options, chosen, (phase) => setQuery({ phase, after: null }));
}

/**
 * Draws the table. If it spans several Jobs, `jobText` returns the text for each row's Job. `cursor` is
 * passed to `pager`.
 * @type {(page: AnswerOf<"/history">, options?: {jobText?: (run: Run) => string, cursor?: string}) => Content}
 */
export function runTable(page, { jobText, cursor } = {}) {
  if (!page.items.length) return [placeholder("None"), pager(page, cursor)];
  const columns = [
    "Name",
    ...(jobText ? ["Job"] : []),
    "Phase",
    "Detail",
    "Started",
    { title: "Took", class: "amount" },
    h("span.unseen", {}, "Actions"),
  ];
  const rows = page.items.map((run) => row(run, jobText));
  return [h("div.stacked", {}, table(columns, rows)), pager(page, cursor)];
}

/** @type {(run: Run) => string} */
export function startedBy(run) {
  if (run.schedule) return `${run.origin === "Schedule" ? "schedule" : "backfill of"} ${run.schedule}`;
  if (run.task) return `task ${run.task}${run.item == null ? "" : `, item ${run.item}`}`;
  return run.trigger ? `trigger ${run.trigger}` : (run.requestedBy ?? "a request");
}

/**
 * Returns the facts that say what has started a run, with links to the trigger and its event.
 * @type {(run: Run) => [string, Content][]}
 */
export function originFacts(run) {
  const { namespace, trigger, eventKey, causedBy } = run;
  const href = trigger && linkTo("trigger", { namespace, name: trigger });
  return [
    ["Started by", trigger ? h("a", { href }, startedBy(run)) : startedBy(run)],
    ["Event", eventKey && h("a", { href }, eventKey)],
    ["After", causedBy && h("a", { href: causeLink(namespace, causedBy) }, causedBy.name)],
  ];
}

/**
 * Returns the facts that say whether an unfinished run will be done in time.
 * @type {(run: Run) => [string, Content][]}
 */
export function outlookFacts({ expectedFinishTime, deadline, atRisk }) {
  const isTooLate = expectedFinishTime ? Date.parse(expectedFinishTime) > Date.parse(deadline) : atRisk;
  return [
    ["Expected to finish", absoluteTime(expectedFinishTime)],
    ["Deadline", deadline && [absoluteTime(deadline), " ", isTooLate && badge("Warning", "At risk")]],
  ];
}

/** @type {(run: Run, jobText?: (run: Run) => string) => ViewNode} */
function row(run, jobText) {
  const message = inChosenZone(run.message);
  const detail = run.phase === "Queued" ? message || run.reason : joinWithDots(reasonOf(run), message);
  const source = joinWithDots(
    run.kind === "JobFlow" && run.cycle != null && `cycle ${run.cycle}`,
    startedBy(run),
    run.group !== "default" && `group ${run.group}`,
    run.priority !== 0 && `priority ${run.priority}`,
    run.attempt > 1 && run.kind === "Job" && `attempt ${run.attempt}`,
  );
  const showsProgress = !isFinished(run.phase) && run.progress;
  return h(
    "tr",
    { key: `${run.namespace}/${run.name}/${run.id}`, "data-row": true },
    h("td.name", {}, h("a", { href: runLink(jobOf(run), run) }, run.name), h("small", {}, source)),
    jobText && h("td.name.second", {}, h("a.subtle", { href: jobLink(jobOf(run)) }, jobText(run))),
    h("td", {}, badge(run.phase)),
    h(
      "td.wide",
      {},
      showsProgress ? progressBar(run.progress, run.phase) : h("span.clip", { title: detail }, detail),
      run.stoppedBy && h("small.clip", { title: run.stoppedBy }, `stopped by ${run.stoppedBy}`),
    ),
    h("td", {}, absoluteTime(run.startTime), h("small", {}, "due ", absoluteTime(run.scheduledTime))),
    h("td.amount", {}, duration(elapsedSeconds(run))),
    h("td.actions", {}, stopButton(run, "Stop", { class: "plain", "aria-label": `Stop ${run.name}` })),
  );
}
