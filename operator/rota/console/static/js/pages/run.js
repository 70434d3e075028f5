// The page of one run: its state, its attempts, and the log and messages of the selected attempt.

import { h } from "../core/dom.js";
import { feed } from "../core/feeds.js";
import { duration, elapsedSeconds, inChosenZone, joinWithDots } from "../core/format.js";
import { jobLink, jobOf, linkTo, linkWith, referenceOf } from "../core/route.js";
import { priorityButton } from "../dialogs/priority.js";
import { pendingRunPlaceholder, startButton } from "../dialogs/start.js";
import { stopButton } from "../dialogs/stop.js";
import { changesCard, templateCard } from "../parts/changes.js";
import {
  absoluteTime,
  card,
  factList,
  heading,
  notice,
  parameterList,
  placeholder,
  progressBar,
  table,
  valueList,
  whenLoaded,
} from "../parts/content.js";
import { MANNERS } from "../parts/cycle-actions.js";
import { logCard } from "../parts/log.js";
import { poolsCard } from "../parts/pools.js";
import { originFacts, outlookFacts } from "../parts/runs.js";
import { badge, isFinished, reasonOf } from "../parts/states.js";
import { whyNotice } from "../parts/why.js";

/** @type {(here: Place) => Content} */
export function runPage({ namespace, name, query }) {
  const found = feed("/run", { namespace, name });
  return (
    pendingRunPlaceholder(found, name) ||
    whenLoaded(found, (run) => {
      const chosen = chosenAttempt(run, query);
      return [
        runHeading(run),
        reusedNameNotice(run),
        stateNotice(run),
        h(
          "div.columns",
          {},
          h(
            "div.stack",
            {},
            changesCard(run),
            chosen
              ? logCard(run, chosen, attemptName(run, chosen))
              : card(
                  "Log",
                  null,
                  placeholder(isFinished(run.phase) ? "It never had a pod" : "It has no pod yet"),
                ),
            chosen && card("Attempts", null, h("div.stacked", {}, attempts(run, chosen))),
            chosen && templateCard(run, chosen),
          ),
          h(
            "div.stack",
            {},
            details(run),
            run.pool && poolsCard(run.namespace, run.job),
            cardIfAny("Parameters", parameterList(run)),
            cardIfAny("Outputs", valueList(run.outputs)),
            chosen && messages(run, chosen),
          ),
        ),
      ];
    })
  );
}

/** @type {(run: RunDetail, query: Query) => Attempt} */
function chosenAttempt({ attempts, podName }, query) {
  /** @type {(name: string) => Attempt} */
  const withPod = (name) => attempts.find((attempt) => attempt.podName === name);
  return withPod(query.pod) ?? withPod(podName) ?? attempts.at(-1);
}

/** @type {(run: RunDetail) => Content} */
function runHeading(run) {
  const job = jobOf(run);
  return heading({
    namespace: run.namespace,
    trail: [h("a", { href: jobLink(job) }, run.job)],
    title: run.name,
    badges: [badge(run.phase), run.progress != null && progressBar(run.progress, run.phase)],
    tools: [
      priorityButton(run),
      stopButton(run, "Stop", { class: "danger" }),
      run.flowRun && isFinished(run.phase) && h("a.button", { href: cycleLink(run) }, "Go to its cycle"),
      run.allowed.includes("RunAgain") &&
        startButton(job, "Run again", { key: "again", symbol: "again" }, run),
    ],
  });
}

/** @type {(run: RunDetail) => Content} */
function reusedNameNotice({ nameReused, namespace, name }) {
  const link = h("a", { href: linkTo("run", { namespace, name }) }, "a later run");
  return nameReused && notice("Idle", "This name now belongs to ", link, ".");
}

/** @type {(run: RunDetail) => string} */
const cycleLink = ({ namespace, flow, flowRun, task }) =>
  linkTo("flow", { namespace, name: flow }, { cycle: flowRun, task });

/** @type {(run: RunDetail) => Content} */
function stateNotice(run) {
  const { namespace, phase, message } = run;
  const reason = reasonOf(run);
  const text = h("p", {}, reason && h("strong", {}, `${reason}. `), inChosenZone(message));
  if (phase === "Queued" || phase === "Failed" || (reason && !isFinished(phase)))
    return whyNotice(phase, { kind: "JobRun", namespace, name: referenceOf(run) }, text);
  return (reason || message) && notice(phase, text);
}

/** @type {(stop: Schemas["StopRecord"]) => ViewNode} */
function stopLine({ how, requestedBy, time }) {
  return h("p", {}, absoluteTime(time), `, ${MANNERS[how]}, by ${requestedBy ?? "someone who left no name"}`);
}

/** @type {(run: RunDetail) => Content} */
function details(run) {
  /** @type {[string, Content][]} */
  const origin = run.flowRun
    ? [["Started by", h("a", { href: cycleLink(run) }, `${run.task} of ${run.flowRun}`)]]
    : originFacts(run);
  return card(
    "Details",
    null,
    factList([
      ...origin,
      ["Item", run.item],
      ["Asked to stop", run.stops.length > 0 && run.stops.map(stopLine)],
      ["Group", run.group],
      ["Priority", run.priority !== 0 && String(run.priority)],
      ["Place in queue", run.ahead != null && run.ahead + 1],
      ["Place in pool", run.aheadInPool != null && `about ${run.aheadInPool + 1}`],
      ["Due", absoluteTime(run.scheduledTime)],
      ["Wakes", absoluteTime(run.wakeTime)],
      ["Started", absoluteTime(run.startTime)],
      ["Finished", absoluteTime(run.finishTime)],
      ...outlookFacts(run),
      [run.finishTime ? "Took" : "So far", duration(elapsedSeconds(run))],
      ["Exit code", run.exitCode],
      ["Raised memory", valueList(run.attempts.at(-1)?.memory ?? {})],
      ["Shards", run.shards > 1 && run.shards],
    ]),
  );
}

/** @type {(title: string, content: Content) => Content} */
const cardIfAny = (title, content) => content && card(title, null, content);

/** @type {(run: RunDetail, attempt: Attempt) => string} */
const attemptName = (run, { number, shard }) =>
  `Attempt ${number}${run.shards > 1 ? `, shard ${shard}` : ""}`;

/** @type {(run: RunDetail, attempt: Attempt) => Content} */
function attempts(run, chosen) {
  /** @type {(attempt: Attempt) => string} */
  const errors = (attempt) =>
    Object.entries(attempt.errors)
      .map(([level, count]) => `${count} of level ${level}`)
      .join(", ");
  /** @type {(attempt: Attempt) => ViewNode} */
  const row = (attempt) =>
    h(
      "tr",
      { key: attempt.podName, "data-row": true, "aria-current": attempt === chosen },
      h(
        "td.name",
        {},
        h("a", { href: linkWith({ pod: attempt.podName }) }, attemptName(run, attempt)),
        h("small", {}, joinWithDots(attempt.workerPod ?? attempt.podName, attempt.node)),
      ),
      h("td", {}, badge(attempt.phase)),
      h(
        "td.wide",
        {},
        !attempt.finishTime && attempt.progress != null
          ? progressBar(attempt.progress, attempt.phase)
          : h(
              "span.clip",
              { title: inChosenZone(attempt.message) },
              joinWithDots(
                reasonOf(attempt),
                inChosenZone(attempt.message),
                errors(attempt) && `errors: ${errors(attempt)}`,
              ),
            ),
      ),
      h("td.amount.off-phone", {}, attempt.exitCode),
      h("td", {}, absoluteTime(attempt.startTime)),
      h("td.amount", {}, duration(elapsedSeconds(attempt))),
    );
  return table(
    [
      "Attempt",
      "Phase",
      "Detail",
      { title: "Exit", class: "amount" },
      "Started",
      { title: "Took", class: "amount" },
    ],
    run.attempts.toReversed().map(row),
  );
}

/** @type {(run: RunDetail, attempt: Attempt) => Content} */
function messages(run, { number, shard }) {
  const found = feed("/messages", {
    namespace: run.namespace,
    name: referenceOf(run),
    attempt: number,
    shard,
  });
  return card(
    "Messages",
    null,
    whenLoaded(found, (all) =>
      all.length
        ? h(
            "ol.messages",
            { tabindex: 0 },
            all.map(({ time, text }) => h("li", {}, absoluteTime(time), h("span", {}, text))),
          )
        : placeholder("None yet"),
    ),
  );
}
