// The page of one flow. It shows a cycle as a graph, and below that the same details as a Job's page.

import { h } from "../core/dom.js";
import { feed, SLOW_POLL_SECONDS } from "../core/feeds.js";
import { duration, elapsedSeconds, joinWithDots, shortTime } from "../core/format.js";
import { linkWith, navigate } from "../core/route.js";
import { pendingRunPlaceholder } from "../dialogs/start.js";
import { openGiveUpDialog, openStopDialog } from "../dialogs/stop.js";
import { absoluteTime, card, factList, placeholder, table, valueList, whenLoaded } from "../parts/content.js";
import { button, picker } from "../parts/controls.js";
import { graph, zoomButtons } from "../parts/graph.js";
import { jobDetails } from "../parts/job-details.js";
import { jobHeading, problemNotice } from "../parts/job-header.js";
import { startedBy } from "../parts/runs.js";
import { badge, isFinished, reasonOf } from "../parts/states.js";
import { taskPanel } from "../parts/task.js";

// By default, the page selects the first task that passes the earliest of these tests.
const NEEDS_ATTENTION = [
  ({ phase }) => phase === "Failed" || phase === "Stopped",
  ({ reason }) => reason === "WaitingForRelease",
  ({ phase }) => phase !== "Waiting" && !isFinished(phase),
  ({ phase }) => phase === "Waiting",
  () => true,
];

export function flowPage({ namespace, name, query }) {
  const subject = { kind: "JobFlow", namespace, name };
  const spec = feed("spec", subject, SLOW_POLL_SECONDS).data;
  const cycles = feed("cycles", subject);
  return whenLoaded(feed("job", subject), (flow) => [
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

function specGraph(spec) {
  const asRecord = (isFinally) => (task) => ({
    name: task.name,
    next: task.next ?? [],
    job: task.jobName ?? (task.waitFor ? "Waits" : "Inline"),
    forEach: task.forEach,
    when: task.when,
    isFinally,
  });
  const tasks = spec && [...spec.tasks.map(asRecord(false)), ...(spec.finally ?? []).map(asRecord(true))];
  return tasks ? graph(tasks, () => ({}), null) : placeholder("Its tasks cannot be read");
}

function cycleCard(flow, cycles, spec, query) {
  const name = query.cycle ?? (cycles.find((cycle) => cycle.startTime) ?? cycles[0]).name;
  const found = feed("cycle", { namespace: flow.namespace, name });
  const options = cycles.map((cycle) => [
    cycle.name,
    joinWithDots(`Cycle ${cycle.cycle ?? cycle.name}`, shortTime(cycle.scheduledTime), cycle.phase),
  ]);
  if (!cycles.some((cycle) => cycle.name === name)) options.push([name, name]);
  return h(
    "section.card",
    { "aria-label": "Cycle" },
    h(
      "header",
      {},
      picker("Cycle", options, name, (cycle) => navigate(linkWith({ cycle, revision: null })), {
        "aria-keyshortcuts": "c",
      }),
      found.data && summary(found.data),
      h("div.tools", {}, found.data && stopButton(found.data, spec), zoomButtons()),
    ),
    pendingRunPlaceholder(found, name) ||
      whenLoaded(found, (cycle) => (cycle.tasks.length ? cycleView(cycle, query) : specGraph(spec))),
  );
}

function summary(cycle) {
  const text = joinWithDots(
    cycle.message || reasonOf(cycle),
    duration(elapsedSeconds(cycle)),
    startedBy(cycle),
  );
  return [badge(cycle.phase), h("span.clip.muted", { title: text }, text)];
}

function stopButton(cycle, spec) {
  // A failed cycle can be stopped too. That gives up on it, and releases the cycles that wait for it.
  const holds = cycle.phase === "Failed" && spec?.afterFailure === "Hold" && !cycle.stop;
  const props = { class: "danger", symbol: "stop", shortcut: "s" };
  if (holds) return button("Give up on cycle", () => openGiveUpDialog(cycle), props);
  return !isFinished(cycle.phase) && button("Stop cycle", () => openStopDialog(cycle), props);
}

function cycleView(cycle, query) {
  const mostUrgent = NEEDS_ATTENTION.map((needs) =>
    cycle.tasks.find((task) => needs(task.revisions.at(-1))),
  ).find(Boolean);
  const chosen = cycle.tasks.find((task) => task.name === query.task) ?? mostUrgent;
  const shown = (task) =>
    (task === chosen && task.revisions.find((revision) => String(revision.number) === query.revision)) ||
    task.revisions.at(-1);
  return [
    Object.keys(cycle.parameters).length > 0 &&
      h("div.cycle-parameters", {}, factList([["Parameters", valueList(cycle.parameters)]])),
    graph(cycle.tasks, shown, chosen),
    taskPanel(cycle, chosen, shown(chosen)),
    cycle.actions.length > 0 && actionTable(cycle),
  ];
}

function actionTable(cycle) {
  const row = (action) =>
    h(
      "tr",
      { key: action.index },
      h(
        "td",
        {},
        h("strong", {}, action.action),
        " ",
        action.item != null && `item ${action.item} of `,
        action.task
          ? h("a", { href: linkWith({ task: action.task, revision: action.revision }) }, action.task)
          : "the cycle",
      ),
      h("td", {}, absoluteTime(action.time)),
      h("td", {}, action.requestedBy),
      h("td.wide", {}, h("span.clip", { title: action.why }, action.why)),
      h(
        "td",
        {},
        action.refusal
          ? h("span.toned.bad", {}, `Refused: ${action.refusal}`)
          : action.revision
            ? `Revision ${action.revision}`
            : "Done",
      ),
    );
  return h(
    "div.actions-log",
    {},
    table(["Action", "When", "By", "Reason", "Outcome"], cycle.actions.toReversed().map(row)),
  );
}
