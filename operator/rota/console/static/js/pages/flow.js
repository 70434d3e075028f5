// The page of one flow. It shows a cycle as a graph, and below that the same details as a Job's page.

import { h } from "../core/dom.js";
import { feed, SLOW_POLL_SECONDS } from "../core/feeds.js";
import { duration, elapsedSeconds, inChosenZone, joinWithDots, shortTime } from "../core/format.js";
import { linkTo, linkWith, navigate, pinInQuery, referenceOf } from "../core/route.js";
import { priorityButton } from "../dialogs/priority.js";
import { pendingRunPlaceholder } from "../dialogs/start.js";
import { giveUpButton, stopButton } from "../dialogs/stop.js";
import { changesCard } from "../parts/changes.js";
import { card, factList, parameterList, placeholder, valueList, whenLoaded } from "../parts/content.js";
import { picker } from "../parts/controls.js";
import { actionTable } from "../parts/cycle-actions.js";
import { graph, zoomButtons } from "../parts/graph.js";
import { NO_ITEM_FILTERS } from "../parts/items.js";
import { jobDetails } from "../parts/job-details.js";
import { jobHeading, problemNotice } from "../parts/job-header.js";
import { originFacts, outlookFacts, startedBy } from "../parts/runs.js";
import { badge, isFinished, reasonOf } from "../parts/states.js";
import { taskPanel } from "../parts/task.js";

/** @type {(revision: Revision) => boolean} */
const needsRepair = ({ phase }) => phase === "Failed" || phase === "Stopped";

/**
 * By default, the page selects the first task that passes the earliest of these tests.
 * @type {((revision: Revision) => boolean)[]}
 */
const NEEDS_ATTENTION = [
  needsRepair,
  ({ reason }) => reason === "WaitingForRelease" || reason === "AwaitingApproval",
  ({ phase }) => phase !== "Waiting" && !isFinished(phase),
  ({ phase }) => phase === "Waiting",
  () => true,
];

/** @type {(here: Place) => Content} */
export function flowPage({ namespace, name, query }) {
  /** @type {JobRef} */
  const subject = { kind: "JobFlow", namespace, name };
  const spec = feed("/spec", subject, SLOW_POLL_SECONDS).data;
  const cycles = feed("/cycles", subject);
  return whenLoaded(feed("/job", subject), (flow) => [
    jobHeading(flow, spec),
    // Leave out the notice about a failure, because the graph shows it better.
    problemNotice({ ...flow, failing: false }),
    whenLoaded(cycles, ({ items }) =>
      query.cycle || items.length
        ? cycleCard(flow, items, spec, query)
        : card("No cycle yet", null, specGraph(spec)),
    ),
    jobDetails(flow),
  ]);
}

/** @type {(spec?: Spec) => Content} */
function specGraph(spec) {
  if (!spec) return placeholder("Its tasks cannot be read");
  const tasks = [...spec.tasks, ...spec.finally].map((task) => ({
    name: task.name,
    next: task.next,
    flow: task.flowName,
    job: task.jobName ?? task.flowName ?? (task.waitFor ? "Waits" : "Inline"),
    forEach: task.forEach && "item",
    when: task.when,
    isFinally: spec.finally.includes(task),
    revisions: /** @type {Revision[]} */ ([]),
  }));
  return graph(tasks, () => ({}), null);
}

/** @type {(cycle: Run) => string} */
const cycleLink = (cycle) => linkWith({ cycle: referenceOf(cycle), revision: null, ...NO_ITEM_FILTERS });

/** @type {(flow: Job, cycles: Run[], spec: Spec, query: Query) => ViewNode} */
function cycleCard(flow, cycles, spec, query) {
  const latest = cycles.find((cycle) => cycle.startTime) ?? cycles[0];
  const reference = query.cycle ?? referenceOf(latest);
  // The cycle stays when the next one starts.
  pinInQuery({ cycle: reference });
  const found = feed("/cycle", { namespace: flow.namespace, name: reference });
  const listed = cycles.find((cycle) => [referenceOf(cycle), optionOf(cycle)].includes(reference));
  const cycle = found.data;
  const tools = [
    listed &&
      cycles.indexOf(latest) < cycles.indexOf(listed) &&
      h("a", { href: cycleLink(latest) }, "Go to the latest cycle"),
    cycle && [
      priorityButton(cycle),
      stopButton(cycle, "Stop cycle", { class: "danger" }),
      giveUpButton(cycle),
    ],
    zoomButtons(),
  ];
  return h(
    "section.card",
    { "aria-label": "Cycle" },
    h(
      "header",
      {},
      cyclePicker(cycles, listed, cycle?.name ?? reference),
      cycle && summary(cycle),
      h("div.tools", {}, tools),
    ),
    pendingRunPlaceholder(found, reference) ||
      whenLoaded(found, () => [
        cycleFacts(cycle),
        cycle.tasks.length ? cycleView(cycle, query) : specGraph(spec),
        actionTable(cycle),
        changesCard(cycle),
      ]),
  );
}

/** @type {(cycle: Run) => string} */
const optionOf = (cycle) => (cycle.nameReused ? referenceOf(cycle) : cycle.name);

/** @type {(cycles: Run[], listed: Run | undefined, name: string) => ViewNode} */
function cyclePicker(cycles, listed, name) {
  const options = cycles.map((cycle) => [
    optionOf(cycle),
    joinWithDots(`Cycle ${cycle.cycle ?? cycle.name}`, shortTime(cycle.scheduledTime), cycle.phase),
  ]);
  if (!listed) options.push([name, name]);
  /** @type {(value: string) => void} */
  const choose = (value) => navigate(cycleLink(cycles.find((cycle) => optionOf(cycle) === value)));
  return picker("Cycle", options, listed ? optionOf(listed) : name, choose, { "aria-keyshortcuts": "c" });
}

/** @type {(cycle: Cycle) => Content} */
function summary(cycle) {
  const text = joinWithDots(
    inChosenZone(cycle.message) || reasonOf(cycle),
    duration(elapsedSeconds(cycle)),
    startedBy(cycle),
  );
  return [badge(cycle.phase), h("span.clip.muted", { title: text }, text)];
}

/** @type {(cycle: Cycle) => Content} */
function cycleFacts(cycle) {
  const parameters = parameterList(cycle);
  const outputs = valueList(cycle.outputs);
  const facts = factList([
    ...(cycle.trigger ? originFacts(cycle) : []),
    ["Sub-flow of", cycle.flowRun && linkToCaller(cycle)],
    ["Parameters", parameters],
    ["Outputs", outputs],
    ...outlookFacts(cycle),
  ]);
  const hasOutlook = cycle.expectedFinishTime || cycle.deadline;
  return (parameters || outputs || cycle.trigger || cycle.flowRun || hasOutlook) && h("div.cycle-parameters", {}, facts);
}

/** @type {(cycle: Cycle) => ViewNode} */
function linkToCaller({ namespace, flow, flowRun, flowRunId, task }) {
  const cycle = referenceOf({ name: flowRun, id: flowRunId });
  return h("a", { href: linkTo("flow", { namespace, name: flow }, { cycle, task }) }, `${task} of ${flowRun}`);
}

/** @type {(cycle: Cycle, query: Query) => Content} */
function cycleView(cycle, query) {
  const urgent = NEEDS_ATTENTION.map((needs) => cycle.tasks.find((task) => needs(task.revisions.at(-1))));
  const chosen = cycle.tasks.find((task) => task.name === query.task) ?? urgent.find(Boolean);
  // Someone is likely to be reading a failed task, so another failure must not take its place.
  if (needsRepair(chosen.revisions.at(-1))) pinInQuery({ task: chosen.name });
  /** @type {(task: Task) => Revision} */
  const shown = (task) =>
    (task === chosen && task.revisions.find((revision) => String(revision.number) === query.revision)) ||
    task.revisions.at(-1);
  return [graph(cycle.tasks, shown, chosen), taskPanel(cycle, chosen, shown(chosen))];
}
