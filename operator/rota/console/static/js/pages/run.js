// The page of one run: its state, its attempts, and the log and messages of the selected attempt.

import { h } from "../core/dom.js";
import { feed } from "../core/feeds.js";
import { duration, elapsedSeconds, joinWithDots } from "../core/format.js";
import { jobLink, jobOf, linkTo, linkWith } from "../core/route.js";
import { openPriorityDialog } from "../dialogs/priority.js";
import { openStartDialog, pendingRunPlaceholder } from "../dialogs/start.js";
import { openStopDialog } from "../dialogs/stop.js";
import {
  absoluteTime,
  card,
  factList,
  heading,
  notice,
  placeholder,
  progressBar,
  table,
  valueList,
  whenLoaded,
} from "../parts/content.js";
import { button } from "../parts/controls.js";
import { logCard } from "../parts/log.js";
import { poolsCard } from "../parts/pools.js";
import { startedBy } from "../parts/runs.js";
import { badge, isFinished, reasonOf } from "../parts/states.js";
import { whyNotice } from "../parts/why.js";

export function runPage({ namespace, name, query }) {
  const found = feed("run", { namespace, name });
  return (
    pendingRunPlaceholder(found, name) ||
    whenLoaded(found, (run) => {
      const chosen = chosenAttempt(run, query);
      return [
        runHeading(run),
        stateNotice(run),
        h(
          "div.columns",
          {},
          h(
            "div.stack",
            {},
            chosen
              ? logCard(run, chosen, attemptName(run, chosen))
              : card(
                  "Log",
                  null,
                  placeholder(isFinished(run.phase) ? "It never had a pod" : "It has no pod yet"),
                ),
            chosen && card("Attempts", null, attempts(run, chosen)),
          ),
          h(
            "div.stack",
            {},
            details(run),
            run.pool && poolsCard(run.namespace, run.job),
            valuesCard("Parameters", run.parameters),
            valuesCard("Outputs", run.outputs),
            chosen && messages(run, chosen),
          ),
        ),
      ];
    })
  );
}

function chosenAttempt({ attempts, podName }, query) {
  const withPod = (name) => attempts.find((attempt) => attempt.podName === name);
  return withPod(query.pod) ?? withPod(podName) ?? attempts.at(-1);
}

function runHeading(run) {
  return heading({
    trail: [
      h("a", { href: "#/jobs" }, "Jobs"),
      run.namespace,
      h("a", { href: jobLink(jobOf(run)) }, run.job),
    ],
    title: run.name,
    badges: [badge(run.phase), run.progress != null && progressBar(run.progress, run.phase)],
    tools: [
      run.phase === "Queued" && button("Prioritize", () => openPriorityDialog(run), { key: "prioritize" }),
      mainAction(run),
    ],
  });
}

function mainAction(run) {
  if (!isFinished(run.phase))
    return button("Stop", () => openStopDialog(run), {
      key: "stop",
      class: "danger",
      symbol: "stop",
      shortcut: "s",
    });
  // Running a task's Job on its own would not repair the cycle, so link to the cycle instead.
  if (run.flowRun) return h("a.button", { href: cycleLink(run) }, "Go to its cycle");
  return button("Run again", () => openStartDialog(jobOf(run), run), {
    key: "again",
    symbol: "again",
    shortcut: "r",
  });
}

const cycleLink = ({ namespace, flow, flowRun, task }) =>
  linkTo("flow", { namespace, name: flow }, { cycle: flowRun, task });

function stateNotice({ namespace, name, phase, message, ...run }) {
  const reason = reasonOf(run);
  const text = h("p", {}, reason && h("strong", {}, `${reason}. `), message);
  if (phase === "Queued" || phase === "Failed" || (reason && !isFinished(phase)))
    return whyNotice(phase, { kind: "JobRun", namespace, name }, text);
  return (reason || message) && notice(phase, text);
}

function details(run) {
  return card(
    "Details",
    null,
    factList([
      [
        "Started by",
        run.flowRun ? h("a", { href: cycleLink(run) }, `${run.task} of ${run.flowRun}`) : startedBy(run),
      ],
      ["Group", run.group],
      ["Priority", run.priority !== 0 && String(run.priority)],
      ["Place in queue", run.ahead != null && run.ahead + 1],
      ["Place in pool", run.aheadInPool != null && `about ${run.aheadInPool + 1}`],
      ["Due", absoluteTime(run.scheduledTime)],
      ["Wakes", absoluteTime(run.wakeTime)],
      ["Started", absoluteTime(run.startTime)],
      ["Finished", absoluteTime(run.finishTime)],
      [run.finishTime ? "Took" : "So far", duration(elapsedSeconds(run))],
      ["Exit code", run.exitCode],
      ["Shards", run.shards > 1 && run.shards],
    ]),
  );
}

const valuesCard = (title, byName) => Object.keys(byName).length > 0 && card(title, null, valueList(byName));

const attemptName = (run, { number, shard }) =>
  `Attempt ${number}${run.shards > 1 ? `, shard ${shard}` : ""}`;

function attempts(run, chosen) {
  const errors = (attempt) =>
    Object.entries(attempt.errors)
      .map(([level, count]) => `${count} of level ${level}`)
      .join(", ");
  const row = (attempt) =>
    h(
      "tr",
      { key: attempt.podName, "data-row": true, "aria-current": attempt === chosen },
      h(
        "td.name",
        {},
        h("a", { href: linkWith({ pod: attempt.podName }) }, attemptName(run, attempt)),
        h("small", {}, joinWithDots(attempt.podName, attempt.node)),
      ),
      h("td", {}, badge(attempt.phase)),
      h(
        "td.wide",
        {},
        !attempt.finishTime && attempt.progress != null
          ? progressBar(attempt.progress, attempt.phase)
          : h(
              "span.clip",
              { title: attempt.message },
              joinWithDots(
                reasonOf(attempt),
                attempt.message,
                errors(attempt) && `errors: ${errors(attempt)}`,
              ),
            ),
      ),
      h("td.amount", {}, attempt.exitCode),
      h("td", {}, absoluteTime(attempt.startTime)),
      h("td.amount", {}, duration(elapsedSeconds(attempt))),
    );
  return table(
    ["Attempt", "Phase", "Detail", ["Exit", "amount"], "Started", ["Took", "amount"]],
    run.attempts.toReversed().map(row),
  );
}

function messages(run, { number, shard }) {
  const found = feed("messages", { namespace: run.namespace, name: run.name, attempt: number, shard });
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
