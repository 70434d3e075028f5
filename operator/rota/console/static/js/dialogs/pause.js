// The dialogs for pausing and resuming a Job, a flow or a schedule.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { shortTime } from "../core/format.js";
import { toast } from "../core/overlays.js";
import { button } from "../parts/controls.js";
import { field, openDialog, reasonField, textInput } from "./dialog.js";

const LENGTHS = ["15m", "1h", "4h", "12h", "1d", "7d"];

export function openPauseDialog(subject) {
  const fill = (length) =>
    button(length, ({ target }) => (target.form.elements.namedItem("length").value = length), {
      tabindex: -1,
    });
  const held = subject.kind === "JobSchedule" ? "" : " Waiting runs are held.";
  openDialog({
    title: `Pause ${subject.name}`,
    subject,
    needs: { intent: "pause", ...subject },
    verb: "Pause",
    fields: [
      field(
        "For",
        textInput("length", { value: "1h", required: true, onfocus: ({ target }) => target.select() }),
        `Due times are skipped until then.${held} Runs in progress go on.`,
      ),
      h("div.tools", {}, LENGTHS.map(fill)),
      reasonField("Shown to whoever wonders why it did not run."),
    ],
    submit: async ({ length, reason }) => {
      const { until } = await post("pause", { ...subject, length: length.toLowerCase(), reason });
      toast(`Paused ${subject.name} until ${shortTime(until)}`);
    },
  });
}

// Resuming needs confirmation, because it releases all the runs that someone meant to hold back.
export function openResumeDialog(subject) {
  openDialog({
    title: `Resume ${subject.name}`,
    subject,
    needs: { intent: "resume", ...subject },
    verb: "Resume",
    fields: [],
    submit: async () => {
      await post("resume", subject);
      toast(`Resumed ${subject.name}`);
    },
  });
}
