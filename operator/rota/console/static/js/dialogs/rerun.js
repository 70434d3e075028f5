// The button and the dialog that run the failures of one cause again.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural, shortTime } from "../core/format.js";
import { toast } from "../core/overlays.js";
import { notice } from "../parts/content.js";
import { button } from "../parts/controls.js";
import { jobText } from "../parts/filters.js";
import { openDialog } from "./dialog.js";

/** @type {(selection: QueryOf<"/rerun-plan">) => ViewNode} */
export const rerunButton = (selection) =>
  button("Run again", () => openRerunDialog(selection), { class: "plain", symbol: "again" });

/** @type {(selection: QueryOf<"/rerun-plan">) => Promise<void>} */
async function openRerunDialog(selection) {
  const title = "Run the failures again";
  /** @type {Schemas["RerunPlan"]} */
  let plan;
  try {
    plan = await get("/rerun-plan", selection);
  } catch (error) {
    return openDialog({ title, fields: [notice("Invalid", error.message)] });
  }
  const leftOut = Object.values(plan.leftOut).reduce((sum, count) => sum + count, 0);
  const note =
    leftOut > 0 && h("p.muted", {}, `${plural(leftOut, "failure")} left out. The row's command with --dry-run says why.`);
  if (!plan.items.length) return openDialog({ title, fields: [h("p", {}, "Nothing needs to run again."), note] });
  const lines = plan.items.map((run) => h("li", {}, `${run.name} of ${jobText(run.job)}, due ${shortTime(run.scheduledTime)}`));
  openDialog({
    title,
    verb: `Run ${plan.items.length} again`,
    fields: [
      h("p", {}, "A run is repeated with the same values and scheduled time. A cycle reruns only what failed."),
      h("ul", {}, lines),
      note,
    ],
    submit: async () => {
      const { count, errors } = await post("/rerun", { ...selection, ids: plan.items.map((run) => run.id) });
      if (errors.length) throw new Error(`${count} run again, and ${errors.length} could not. ${errors[0]}`);
      toast(`Started ${count} again`);
    },
  });
}
