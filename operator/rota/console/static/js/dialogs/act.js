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

const ITEM_EFFECTS = {
  Rerun: "Runs this item again. The other items keep their results.",
  Skip: "Counts this item as done without a result. The task then ends as Warning.",
};

/** Opens the dialog. If `item` is given, the action is only for the item with that index. */
export function openActionDialog(cycle, task, action, item = null) {
  const wholeTask = item == null;
  const repeatsItems = action === "Rerun" && wholeTask && task.revisions.at(-1).items;
  const effect = repeatsItems ? "Runs the items that have not succeeded." : (wholeTask ? EFFECTS : ITEM_EFFECTS)[action];
  openDialog({
    title: `${action} ${wholeTask ? "" : `item ${item} of `}${task.name} in cycle ${cycle.cycle}`,
    subject: cycle,
    needs: { intent: "repair", kind: "JobFlow", namespace: cycle.namespace, name: cycle.name },
    verb: action,
    danger: action === "Stop",
    fields: [
      h("p", {}, effect),
      reasonField("Kept in history."),
      repeatsItems && option("checkbox", "allItems", "yes", "All items", "Reads the list again, and runs every item."),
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
    submit: (form) => act(cycle, task, action, item, form),
  });
}

async function act({ namespace, name, startTime }, task, action, item, form) {
  const { reason, downstream, force, allItems, outputs = "" } = form;
  const options = {
    reason,
    downstream: Boolean(downstream),
    force: Boolean(force),
    item,
    allItems: Boolean(allItems),
    outputs: readOutputs(outputs),
  };
  const outcome = await post("act", { namespace, name, task: task.name, action, ...options });
  if (outcome?.refusal) throw new RequestError(409, `Refused: ${outcome.refusal}`);
  toast(
    outcome
      ? `${action} made revision ${outcome.revision} of ${task.name}`
      : `${action} is recorded, and waits for ${startTime ? "Rota to take it up" : "the cycle to start"}`,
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
