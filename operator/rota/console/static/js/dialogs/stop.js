// The dialog for stopping a run or a cycle.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { toast } from "../core/overlays.js";
import { isFinished } from "../parts/states.js";
import { openDialog, option } from "./dialog.js";

export function openStopDialog({ kind, namespace, name, phase }) {
  const stopOptions = [
    phase === "Queued" && [
      "IfQueued",
      "Only if it still waits",
      "A run that has started meanwhile is left alone.",
    ],
    phase !== "Stopping" && [
      "Graceful",
      "Gracefully",
      "By the Job's stop policy: at a safe point, or with SIGTERM and the grace period.",
    ],
    ["Force", "By force", "No safe point and no grace period. Work in hand is lost."],
  ].filter(Boolean);
  openDialog({
    title: `Stop ${name}`,
    subject: { namespace },
    verb: "Stop",
    danger: true,
    fields: stopOptions.map(([how, label, hint], index) =>
      option("radio", "how", how, label, hint, index === 0),
    ),
    submit: async ({ how }) => {
      const { wasOpen } = await post("stop", { kind, namespace, name, how });
      toast(wasOpen || isFinished(phase) ? `Asked ${name} to stop` : `${name} had already finished`);
    },
  });
}

export function openGiveUpDialog({ kind, namespace, name, cycle }) {
  openDialog({
    title: `Give up on cycle ${cycle}`,
    subject: { namespace },
    verb: "Give up",
    danger: true,
    fields: [h("p", {}, "The cycle stays failed, and the later cycles that wait for its repair can start.")],
    submit: async () => {
      await post("stop", { kind, namespace, name, how: "Graceful" });
      toast(`Gave up on ${name}`);
    },
  });
}
