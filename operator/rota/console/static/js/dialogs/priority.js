// The dialog for changing the priority of a run or a cycle, and the field that the start dialog shares with it.

import { post } from "../core/api.js";
import { toast } from "../core/overlays.js";
import { field, openDialog, textInput } from "./dialog.js";

export const priorityField = (props) =>
  field(
    "Priority",
    textInput("priority", { type: "number", step: 1, ...props }),
    "A higher priority starts first within the namespace. It stops nothing that is running.",
  );

export function openPriorityDialog({ kind, namespace, name, priority }) {
  openDialog({
    title: `Prioritize ${name}`,
    subject: { namespace },
    needs: { intent: "prioritize", kind, namespace, name },
    verb: "Set priority",
    fields: [priorityField({ value: String(priority), required: true })],
    submit: async (form) => {
      const { wasOpen } = await post("prioritize", { kind, namespace, name, priority: Number(form.priority) });
      toast(wasOpen ? `${name} has the priority ${form.priority}` : `${name} had already finished`);
    },
  });
}
