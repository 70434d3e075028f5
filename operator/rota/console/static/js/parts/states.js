// Defines how each state looks. Every state has a shape as well as a colour.

import { h } from "../core/dom.js";
import {
  duration,
  elapsedSeconds,
  fullTime,
  inChosenZone,
  joinWithDots,
  pauseText,
  relative,
  toMilliseconds,
} from "../core/format.js";
import { icon } from "./icons.js";

/**
 * The states are ordered from the least in need of attention to the most.
 * @type {Record<string, [string, string]>}
 */
const TONES_AND_ICONS = {
  Idle: ["quiet", "circle"],
  Waiting: ["quiet", "circle"],
  Succeeded: ["good", "check"],
  Skipped: ["quiet", "skipped"],
  Missing: ["quiet", "skipped"],
  Suspended: ["held", "pause"],
  Paused: ["held", "pause"],
  Queued: ["held", "clock"],
  Starting: ["busy", "busy"],
  Running: ["busy", "busy"],
  Stopping: ["busy", "busy"],
  Stopped: ["quiet", "halted"],
  Warning: ["warn", "alert"],
  Invalid: ["bad", "alert"],
  Failing: ["bad", "cross"],
  Failed: ["bad", "cross"],
};
const ORDER = Object.keys(TONES_AND_ICONS);

export const PHASES = [
  "Queued",
  "Starting",
  "Running",
  "Stopping",
  "Succeeded",
  "Warning",
  "Failed",
  "Stopped",
  "Skipped",
];

/** @type {(phase: string) => boolean} */
export const isFinished = (phase) => PHASES.indexOf(phase) >= PHASES.indexOf("Succeeded");

/** @type {(state: string) => number} */
export const severity = (state) => ORDER.indexOf(state);

/** @type {(state: string) => string} */
export const tone = (state) => (TONES_AND_ICONS[state] ?? TONES_AND_ICONS.Idle)[0];

/** @type {(state: string) => ViewNode} */
export const stateIcon = (state) => icon((TONES_AND_ICONS[state] ?? TONES_AND_ICONS.Idle)[1]);

/** @type {(state: string, text?: string) => ViewNode} */
export const badge = (state, text = state) => h("span.badge", { class: tone(state) }, stateIcon(state), text);

/**
 * Returns a run's reason, unless that only repeats its phase.
 * @type {(run: {reason?: string}) => string}
 */
export const reasonOf = ({ reason }) => (reason === "Completed" ? null : reason);

/** @type {(run: RunMark) => string} */
export function runTip(run) {
  return [
    joinWithDots(run.phase, reasonOf(run), duration(elapsedSeconds(run))),
    fullTime(run.scheduledTime),
    run.name,
  ].join("\n");
}

/**
 * Returns the run that finished last, if any has finished.
 * @type {(runs: RunMark[]) => RunMark}
 */
export function lastFinished(runs) {
  return runs
    .filter((run) => run.finishTime)
    .sort((left, right) => toMilliseconds(right.finishTime) - toMilliseconds(left.finishTime))[0];
}

/** @type {(job: Job) => string} */
function lastFailure({ lastFailure: run }) {
  return run
    ? `${run.name} failed ${relative(run.finishTime)} with ${run.reason}.`
    : "It has not succeeded since its last failure.";
}

/** @type {(job: Job) => boolean} */
export const isNotReady = (job) => Boolean(job.problem) || job.schedules.some((schedule) => schedule.problem);

const OPEN_PROBLEMS = [
  {
    state: "Warning",
    text: "Stuck",
    detail: "A run waited longer than stuckAfter, and none has succeeded since.",
  },
  { state: "Warning", text: "AtRisk", detail: "A run has been expected to miss its finishBy or finishWithin." },
  { state: "Warning", text: "Late", detail: "It has missed its finishBy or finishWithin." },
];

/**
 * Returns every state that applies to a Job, the most urgent first.
 * @type {(job: Job) => {state: string, text?: string, detail?: string}[]}
 */
export function jobStates(job) {
  const scheduleProblems = job.schedules
    .filter(({ problem }) => problem)
    .map(({ name, problem }) => `${name}: ${inChosenZone(problem)}`);
  const states = [
    !job.exists && { state: "Missing", detail: `There is no such ${job.kind} in the cluster.` },
    job.problem && { state: "Invalid", detail: inChosenZone(job.problem) },
    scheduleProblems.length > 0 && {
      state: "Invalid",
      text: "Invalid schedule",
      detail: scheduleProblems.join("\n"),
    },
    job.setAside && { state: "Invalid", text: "Set aside", detail: job.setAside },
    job.failing && { state: "Failing", detail: lastFailure(job) },
    job.suspended && { state: "Suspended", detail: "Nothing starts while spec.suspend is true." },
    job.pause && { state: "Paused", detail: pauseText(job.pause, "Until") },
    ...OPEN_PROBLEMS.filter(({ text }) => job.openProblems.includes(text)),
    job.memory && {
      state: "Idle",
      text: "Raised memory",
      detail: Object.entries(job.memory)
        .map(([container, size]) => `retry.maxMemory has raised the limit of ${container} to ${size}.`)
        .join("\n"),
    },
    job.cannotStart > 0 && {
      state: "Warning",
      text: `${job.cannotStart} cannot start`,
      detail: "Something keeps its pod from starting.",
    },
    job.running > job.cannotStart && { state: "Running", text: `${job.running - job.cannotStart} running` },
    job.queued > 0 && {
      state: "Queued",
      text: `${job.queued} queued`,
      detail: inChosenZone(job.waitingMessage) ?? job.waitingReason,
    },
  ];
  return states.filter(Boolean);
}
