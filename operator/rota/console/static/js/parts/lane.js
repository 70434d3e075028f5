// Draws one Job's lane of the timeline.

import { h } from "../core/dom.js";
import { fullTime, joinWithDots, number, toMilliseconds } from "../core/format.js";
import { jobLink, runLink } from "../core/route.js";
import { runTip, severity, tone } from "./states.js";

// The lane is divided into this many cells. Marks within one cell would cover each other, so they are merged.
const RESOLUTION = 150;

const share = (time, { start, length }) => Math.min(Math.max((time - start) / length, 0), 1);

export const percent = (time, period) => `${(100 * share(time, period)).toFixed(2)}%`;

/**
 * Draws a lane. The server sends at most `maxMarks` past runs, skips and upcoming runs each. If a list is
 * full, a band covers the time for which marks may be missing.
 */
export function lane(job, coming, maxMarks, period) {
  const visible = (marks) =>
    mergeOverlapping(
      marks.filter(({ from, to }) => to >= period.start && from <= period.end),
      period,
    );
  const runs = new Map([...job.recent, ...job.startedLate].map((run) => [run.name, run]));
  const marks = [
    ...visible([...runs.values()].map((run) => runMark(job, run, period))),
    ...visible(job.skips.map((skip) => skipMark(job, skip))),
    ...visible(coming.map((run) => comingMark(job, run)).filter(({ from }) => from > Date.now())),
    ...visible(
      job.recent.length < maxMarks
        ? []
        : [overflowBand(period.start, toMilliseconds(job.recent.at(-1).scheduledTime), "Earlier runs")],
    ),
    ...visible(
      job.skips.length < maxMarks
        ? []
        : [overflowBand(period.start, toMilliseconds(job.skips.at(-1).firstTime), "Earlier skips")],
    ),
    ...visible(
      coming.length < maxMarks
        ? []
        : [overflowBand(toMilliseconds(coming.at(-1).time), period.end, "Later runs")],
    ),
  ].sort((left, right) => left.from - right.from);
  const entry = Math.max(
    marks.findLastIndex(({ from }) => from <= Date.now()),
    0,
  );
  return h(
    "div.lane",
    { "data-marks": true },
    marks.map((mark, index) => draw(mark, period, index === entry)),
  );
}

function runMark(job, run, period) {
  const [due, started] = [
    toMilliseconds(run.scheduledTime),
    toMilliseconds(run.startTime ?? run.scheduledTime),
  ];
  const ended = run.startTime ? toMilliseconds(run.finishTime ?? Date.now()) : due;
  // A backfill runs long after its scheduled time. If it started after the period, draw it at its scheduled
  // time.
  const [from, to] = started > period.end ? [due, due] : [started, Math.max(started, ended)];
  return {
    key: run.name,
    from,
    to,
    look: tone(run.phase),
    rank: severity(run.phase),
    tip: () => runTip(run),
    href: runLink(job, run.name),
  };
}

function skipMark(job, skip) {
  const times =
    skip.count > 1 ? `${fullTime(skip.firstTime)} to ${fullTime(skip.lastTime)}` : fullTime(skip.firstTime);
  const tip = () =>
    [
      joinWithDots("Skipped", skip.reason, skip.count > 1 && `${number(skip.count)} times`),
      times,
      skip.message,
    ].join("\n");
  const [from, to] = [toMilliseconds(skip.firstTime), toMilliseconds(skip.lastTime)];
  return { key: `${skip.schedule}/${from}`, from, to, look: "skip", tip, href: jobLink(job) };
}

function comingMark(job, { time, schedule }) {
  const tip = () => `${joinWithDots("Coming", schedule)}\n${fullTime(time)}`;
  return {
    key: `${schedule}@${time}`,
    from: toMilliseconds(time),
    to: toMilliseconds(time),
    look: "coming",
    tip,
    href: jobLink(job),
  };
}

const overflowBand = (from, to, what) => ({
  key: what,
  from,
  to,
  look: "more",
  tip: () => `${what} are too many to draw.\nMove the timeline to see them.`,
});

// Merges the marks that share a cell. The worst one is drawn, so that many successes cannot hide a failure.
function mergeOverlapping(marks, period) {
  const places = new Map();
  for (const mark of marks) {
    const place = Math.floor((mark.from * RESOLUTION) / period.length);
    const other = places.get(place) ?? { ...mark, count: 0 };
    const worst = mark.rank > other.rank ? mark : other;
    places.set(place, { ...worst, to: Math.max(mark.to, other.to), count: other.count + 1 });
  }
  return [...places.values()];
}

function draw({ key, from, to, look, tip, href, count }, period, isEntry) {
  const text = count > 1 ? `${tip()}\nand ${count - 1} more here` : tip();
  const style = {
    left: percent(from, period),
    width: `${(100 * (share(to, period) - share(from, period))).toFixed(2)}%`,
  };
  return h("a.mark", {
    key,
    href,
    style,
    class: look,
    tabindex: isEntry ? 0 : -1,
    "data-tip": text,
    "aria-label": text,
  });
}
