// The buttons and the dialogs that begin and end a maintenance window.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { toast } from "../core/overlays.js";
import { ALL_NAMESPACES } from "../core/session.js";
import { button } from "../parts/controls.js";
import { field, openDialog, option, reasonField, textInput } from "./dialog.js";

/** @type {(namespace: string) => Content} */
export function maintenanceButtons(namespace) {
  return [
    button("Pause all", () => openPauseAllDialog(namespace), { symbol: "pause" }),
    button("Resume all", () => openResumeAllDialog(namespace), { symbol: "play" }),
  ];
}

/** @type {(namespace: string) => string} */
const placeOf = (namespace) => (namespace === ALL_NAMESPACES ? "all namespaces" : namespace);

/** @type {(namespace: string) => void} */
function openPauseAllDialog(namespace) {
  openDialog({
    title: `Pause everything in ${placeOf(namespace)}`,
    verb: "Pause all",
    danger: true,
    fields: [
      field("For", textInput("length", { value: "1h", required: true }), "Runs in progress go on. No pause is shortened."),
      reasonField("Shown to whoever wonders why nothing runs."),
      option("checkbox", "catchUp", "yes", "Catch up", "Each schedule that misses a tick runs once afterwards."),
    ],
    submit: async ({ length, reason, catchUp }) => {
      const body = { namespace, length: length.toLowerCase(), reason, catchUp: Boolean(catchUp) };
      announce("Paused", await post("/pause-all", body));
    },
  });
}

/** @type {(namespace: string) => void} */
function openResumeAllDialog(namespace) {
  openDialog({
    title: `End the maintenance window in ${placeOf(namespace)}`,
    verb: "Resume all",
    fields: [h("p", {}, "Jobs, flows and schedules that have a pause of their own stay paused.")],
    submit: async () => announce("Resumed", await post("/resume-all", { namespace })),
  });
}

/** @type {(verb: string, done: Schemas["Maintenance"]) => void} */
function announce(verb, { jobs, errors }) {
  if (errors.length) throw new Error(`${verb} ${jobs.length}, but not ${errors.length} others: ${errors[0]}`);
  toast(`${verb} ${number(jobs.length)} Jobs and flows`);
}
