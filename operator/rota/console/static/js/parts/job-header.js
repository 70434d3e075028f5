// The top of a Job's or a flow's page: its name, its buttons, and what is wrong with it.

import { h } from "../core/dom.js";
import { joinWithDots } from "../core/format.js";
import { openPauseDialog, openResumeDialog } from "../dialogs/pause.js";
import { openStartDialog } from "../dialogs/start.js";
import { heading } from "./content.js";
import { button } from "./controls.js";
import { badge, jobStates } from "./states.js";
import { whyNotice } from "./why.js";

export const objectRef = ({ kind, namespace, name }) => ({ kind, namespace, name });

const jobBadges = (job) => jobStates(job).map(({ state, text }) => badge(state, text));

export function pauseButton(subject, props) {
  const [text, symbol, act] = subject.pause
    ? ["Resume", "play", openResumeDialog]
    : ["Pause", "pause", openPauseDialog];
  return button(text, () => act(objectRef(subject)), {
    symbol,
    "aria-label": `${text} ${subject.name}`,
    ...props,
  });
}

export function startButton(job, props) {
  return button("Run", () => openStartDialog(objectRef(job)), {
    symbol: "play",
    shortcut: "r",
    "aria-label": `Run ${job.name}`,
    ...props,
  });
}

export function jobHeading(job, spec) {
  return heading({
    trail: [h("a", { href: "#/jobs" }, "Jobs"), job.namespace, job.kind],
    title: job.name,
    badges: jobBadges(job),
    about: joinWithDots(job.displayName, spec?.description),
    tools: job.exists && [pauseButton(job, { shortcut: "p" }), startButton(job, { class: "primary" })],
  });
}

export function problemNotice(job) {
  const states = jobStates(job).filter(({ detail }) => detail);
  const lines = states.map(({ state, text, detail }) =>
    h("p", { key: state }, h("strong", {}, `${text ?? state}. `), detail),
  );
  return states.length > 0 && whyNotice(states[0].state, objectRef(job), lines);
}
