// The dialog for an action on a task of a cycle.

import { post, RequestError } from "../core/api.js";
import { h } from "../core/dom.js";
import { toast } from "../core/overlays.js";
import { setQuery } from "../core/route.js";
import { field, openDialog, option, reasonField } from "./dialog.js";

const EFFECTS = {
  Rerun: "Starts the task from the beginning, as its next revision.",
  Resume: "Starts the task from its last checkpoint.",
  Skip: "Stops the task if it runs, marks it Warning, and lets the rest go on.",
  Stop: "Stops the task, or keeps it from starting. The tasks after it are held.",
  Release: "Lets the task start, once those before it are done.",
};

export function openActionDialog(cycle, task, action) {
  openDialog({
    title: `${action} ${task.name} in cycle ${cycle.cycle}`,
    subject: cycle,
    verb: action,
    danger: action === "Stop",
    fields: [
      h("p", {}, EFFECTS[action]),
      reasonField("Kept in history."),
      action === "Rerun" &&
        option(
          "checkbox",
          "downstream",
          "yes",
          "Also all tasks after it",
          "Those that run are stopped first.",
        ),
      action === "Stop" &&
        option("checkbox", "force", "yes", "By force", "No safe point and no grace period."),
      action === "Skip" &&
        field(
          "Outputs",
          h("textarea", { name: "outputs", rows: 2, spellcheck: "false", placeholder: "NAME=value" }),
          "Passed on in place of the task's own outputs, one per line.",
        ),
    ],
    submit: (form) => act(cycle, task, action, form),
  });
}

async function act({ namespace, name }, task, action, { reason, downstream, force, outputs = "" }) {
  const options = {
    reason,
    downstream: Boolean(downstream),
    force: Boolean(force),
    outputs: readOutputs(outputs),
  };
  const outcome = await post("act", { namespace, name, task: task.name, action, ...options });
  if (outcome?.refusal) throw new RequestError(409, `Refused: ${outcome.refusal}`);
  toast(
    outcome
      ? `${action} made revision ${outcome.revision} of ${task.name}`
      : `${action} is recorded, and waits for Rota to take it up`,
  );
  setQuery({ cycle: name, task: task.name, revision: null });
}

function readOutputs(text) {
  return Object.fromEntries(
    text
      .split(/\r?\n/)
      .filter((line) => line.trim())
      .map((line) => {
        const found = line.match(/^\s*([^=\s]+)\s*=(.*)$/);
        if (!found) throw new RequestError(400, `"${line}" is not NAME=value`, "outputs");
        return [found[1], found[2].trim()];
      }),
  );
}
