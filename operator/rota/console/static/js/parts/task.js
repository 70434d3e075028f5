// The panel for one task of a cycle. It shows one revision, and the actions that make sense now.

import { h } from "../core/dom.js";
import { joinWithDots } from "../core/format.js";
import { linkTo, setQuery } from "../core/route.js";
import { openActionDialog } from "../dialogs/act.js";
import { absoluteTime, asText, factList, progressBar, valueList } from "./content.js";
import { button, picker } from "./controls.js";
import { failedItems, itemCounts } from "./items.js";
import { badge, isFinished, reasonOf } from "./states.js";

const LONGEST_OUTPUT = 2000;
const SYMBOLS = { Release: "play", Rerun: "again", Resume: "play", Skip: "skip", Stop: "stop" };

export function taskPanel(cycle, task, revision) {
  const { namespace } = cycle;
  const latest = task.revisions.at(-1);
  const revisions = task.revisions
    .toReversed()
    .map((candidate) => [
      candidate === latest ? "" : candidate.number,
      joinWithDots(`Revision ${candidate.number}`, candidate.phase),
    ]);
  const act = (verb) =>
    button(verb, () => openActionDialog(cycle, task, verb), {
      key: verb,
      symbol: SYMBOLS[verb],
      class: verb === "Release" && "primary",
      "aria-label": `${verb} ${task.name}`,
    });
  return h(
    "section.task-panel",
    { "aria-label": "Task" },
    h(
      "header",
      {},
      h("div.title", {}, h("h3", {}, task.name), badge(revision.phase)),
      picker("Revision", revisions, revision === latest ? "" : revision.number, (number) =>
        setQuery({ task: task.name, revision: number }),
      ),
      h("div.tools", {}, availableActions(cycle, task).map(act)),
    ),
    task.description && h("p.about", {}, task.description),
    factList([
      ["Why", joinWithDots(reasonOf(revision), revision.message)],
      ["Job", task.inline ? "An inline template" : task.job && h("a", { href: linkTo("job", { namespace, name: task.job }) }, task.job)],
      ["Waits for", task.waitsFor && linkToAwaited(namespace, task.waitsFor)],
      ["Runs", task.isFinally && "Last, however the other tasks end"],
      ["Only when", task.when && h("code", {}, task.when)],
      ["Items", revision.items ? itemCounts(revision.items) : task.forEach && `One run for each ${task.forEach}`],
      [
        "Run and log",
        revision.run && h("a", { href: linkTo("run", { namespace, name: revision.run }) }, revision.run),
      ],
      [
        "Progress",
        !isFinished(revision.phase) &&
          revision.progress != null &&
          progressBar(revision.progress, revision.phase),
      ],
      ["Node", revision.node],
      ["Finished", absoluteTime(revision.finishTime)],
      ["Made by", revision.action && joinWithDots(revision.action, revision.requestedBy, revision.why)],
      ["Outputs", valueList(shortened(revision.outputs))],
      ["Outputs not shown", revision.omittedOutputs?.join(", ")],
    ]),
    revision.items && failedItems(cycle, task, revision),
  );
}

function linkToAwaited(namespace, target) {
  const [kind, name] = target.split("/");
  return h("a", { href: linkTo(kind === "JobFlow" ? "flow" : "job", { namespace, name }) }, `${kind} ${name}`);
}

function shortened(outputs) {
  const cut = (value) => (value.length > LONGEST_OUTPUT ? `${value.slice(0, LONGEST_OUTPUT)}…` : value);
  return Object.fromEntries(Object.entries(outputs).map(([name, value]) => [name, cut(asText(value))]));
}

// Returns the actions to offer. This is only a guide, because the operator decides on each action, and the
// dialog shows its refusal.
function availableActions(cycle, task) {
  const { phase, reason, released } = task.revisions.at(-1);
  const ended = isFinished(phase);
  const successful = ["Succeeded", "Warning"].includes(phase);
  const cancelledWithCycle = isFinished(cycle.phase) && reason === "Cancelled";
  const sensible = {
    Release: task.manual && phase === "Waiting" && !released,
    Rerun: ended || cancelledWithCycle,
    Resume: task.resumable && ended && phase !== "Succeeded",
    Skip: !successful || reason === "SkipRequested",
    Stop: !ended && !isFinished(cycle.phase),
  };
  return Object.keys(sensible).filter((verb) => sensible[verb]);
}
