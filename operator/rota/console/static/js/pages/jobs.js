// The page that lists all Jobs and flows.

import { h } from "../core/dom.js";
import { feed } from "../core/feeds.js";
import { duration, joinWithDots } from "../core/format.js";
import { jobLink, runLink } from "../core/route.js";
import { ALL_NAMESPACES, rememberNamespaces, selectedNamespace } from "../core/session.js";
import { resultStrip } from "../parts/charts.js";
import { relativeTime, table, upcomingTime, whenLoaded } from "../parts/content.js";
import { pager } from "../parts/controls.js";
import { jobFilters, jobQuery, noJobs } from "../parts/filters.js";
import { pauseButton, startButton } from "../parts/job-header.js";
import { poolsCard } from "../parts/pools.js";
import { badge, jobStates, lastFinished, reasonOf, stateIcon, tone } from "../parts/states.js";

const COLUMNS = [
  "Job",
  "Now",
  "Recent results",
  "Last result",
  ["Takes", "amount"],
  "Next run",
  [h("span.unseen", {}, "Actions")],
];

export function jobsPage({ query }) {
  const jobs = feed("jobs", jobQuery(query));
  rememberNamespaces(jobs.data?.items ?? []);
  return [
    h("h1.unseen", {}, "Jobs"),
    jobFilters(query),
    h(
      "section.card.jobs",
      { "aria-busy": !jobs.time && !jobs.error },
      whenLoaded(jobs, (page) => [
        page.items.length ? table(COLUMNS, page.items.map(row)) : noJobs(query),
        pager(page),
      ]),
    ),
    selectedNamespace() !== ALL_NAMESPACES && poolsCard(selectedNamespace()),
  ];
}

function row(job) {
  const [states, last] = [jobStates(job), lastFinished(job.recent)];
  const badges = states.map(({ state, text, detail }) =>
    h("span", { "data-tip": detail }, badge(state, text)),
  );
  const buttons = [startButton(job, { class: "plain" }), pauseButton(job, { class: "plain", shortcut: "p" })];
  return h(
    "tr",
    { key: `${job.kind}/${job.namespace}/${job.name}`, "data-row": true },
    h("td.name", {}, label(job, states[0]?.state ?? last?.phase ?? "Idle")),
    h("td", {}, h("div.badges", {}, badges)),
    h("td", {}, resultStrip(job)),
    h("td", {}, last && lastResult(job, last)),
    h("td.amount", {}, duration(job.averageSeconds)),
    h("td", {}, nextRun(job)),
    h("td.actions", {}, job.exists && buttons),
  );
}

function label(job, state) {
  const symbol = h("span.toned", { class: tone(state), role: "img", "aria-label": state }, stateIcon(state));
  const name = [
    h("a", { href: jobLink(job) }, job.name),
    job.kind === "JobFlow" && h("span.tag", {}, "flow"),
  ];
  const note = h(
    "small",
    {},
    joinWithDots(selectedNamespace() === ALL_NAMESPACES && job.namespace, job.displayName),
  );
  return h("div.labelled", {}, symbol, h("div", {}, name, note));
}

function lastResult(job, run) {
  const link = h("a.subtle", { href: runLink(job, run.name) }, joinWithDots(run.phase, reasonOf(run)));
  return [link, h("small", {}, relativeTime(run.finishTime))];
}

function nextRun({ nextRunTime, schedules }) {
  const broken = schedules.find((schedule) => schedule.problem);
  return [
    upcomingTime(nextRunTime) || h("span.muted", {}, schedules.length ? "None" : "On request"),
    broken
      ? h("small.toned.bad", { "data-tip": broken.problem }, "Invalid schedule")
      : schedules.some((schedule) => schedule.pause) && h("small.toned.held", {}, "Schedule paused"),
  ];
}
