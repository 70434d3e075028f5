// The dialog for entering a namespace that the picker does not offer.

import { selectNamespace } from "../core/session.js";
import { field, openDialog, textInput } from "./dialog.js";

export function openNamespaceDialog() {
  openDialog({
    title: "Go to a namespace",
    verb: "Go",
    fields: [field("Namespace", textInput("namespace", { required: true, pattern: ".*\\S.*" }))],
    submit: ({ namespace }) => selectNamespace(namespace.trim().toLowerCase()),
  });
}
