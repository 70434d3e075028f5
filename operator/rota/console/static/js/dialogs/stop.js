// The dialog for stopping a run or a cycle.

import { post } from "../core/api.js";
import { h } from "../core/dom.js";
import { toast } from "../core/overlays.js";
import { openDialog, option } from "./dialog.js";

const FORCE = "No safe point and no grace period. Work in hand is lost.";
const FORCE_WHILE_STOPPING =
  "Ends the wait for a safe point. If SIGTERM has been sent, Kubernetes lets the grace period run out first.";

export function openStopDialog({ kind, namespace, name, phase, attempt }) {
  const stopOptions = [
    phase === "Queued" && !attempt && [
      "IfQueued",
      "Only if it still waits",
      "A run that has started meanwhile is left alone.",
    ],
    phase !== "Stopping" && [
      "Graceful",
      "Gracefully",
      "By the Job's stop policy: at a safe point, or with SIGTERM and the grace period.",
    ],
    ["Force", "By force", phase === "Stopping" ? FORCE_WHILE_STOPPING : FORCE],
  ].filter(Boolean);
  openDialog({
    title: `Stop ${name}`,
    subject: { namespace },
    needs: { intent: "stop", kind, namespace, name },
    verb: "Stop",
    danger: true,
    fields: stopOptions.map(([how, label, hint], index) =>
      option("radio", "how", how, label, hint, index === 0),
    ),
    submit: async ({ how }) => {
      const { wasOpen, stops, text } = await post("stop", { kind, namespace, name, how });
      if (stops) toast(text.replace("asked to stop", `Asked ${name} to stop`));
      else toast(`${name} ${text}`, wasOpen ? "bad" : undefined);
    },
  });
}

export function openGiveUpDialog({ kind, namespace, name, cycle }) {
  openDialog({
    title: `Give up on cycle ${cycle}`,
    subject: { namespace },
    needs: { intent: "stop", kind, namespace, name },
    verb: "Give up",
    danger: true,
    fields: [h("p", {}, "The cycle stays failed, and the later cycles that wait for its repair can start.")],
    submit: async () => {
      await post("stop", { kind, namespace, name, how: "Graceful" });
      toast(`Gave up on ${name}`);
    },
  });
}
