// A modal form. If the server refuses it, it stays open and keeps what the user typed.

import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { refresh } from "../core/feeds.js";
import { joinWithDots } from "../core/format.js";
import { session } from "../core/session.js";
import { notice } from "../parts/content.js";
import { button } from "../parts/controls.js";

/**
 * Opens a dialog. `submit` receives the values of the fields by name. `subject` is the object that it acts
 * on, so that the dialog can show the context and namespace. `needs` is the user's intent and its object. If RBAC
 * does not allow that, the dialog says so in place of its form.
 */
export function openDialog({ title, subject, fields, verb, danger, needs, submit }) {
  if (document.querySelector("dialog")) return;
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const onsubmit = async (event) => {
    event.preventDefault();
    if (dialog.ariaBusy === "true") return;
    draw(null, true);
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
      refresh();
    } catch (error) {
      draw(error);
      focusInvalidField(event.target, error.field);
    }
  };
  const draw = (error, busy = false) => {
    dialog.ariaBusy = busy;
    patch(
      dialog,
      h(
        "form",
        { onsubmit },
        h(
          "header",
          {},
          h("h2", {}, title),
          subject && h("p.muted", {}, joinWithDots(session.known.context, subject.namespace)),
        ),
        h("div.fields", {}, fields),
        error && h("div", { role: "alert" }, notice("Invalid", error.message)),
        h(
          "footer",
          {},
          button(submit ? "Cancel" : "Close", () => dialog.close()),
          submit &&
            h(
              "button.primary",
              { class: danger && "danger", "aria-disabled": busy, autofocus: fields.flat().length === 0 },
              verb,
            ),
        ),
      ),
    );
  };
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  draw();
  dialog.showModal();
  if (!needs) return;
  const showRefusal = (message) => {
    if (!message) return;
    [fields, submit] = [[], null];
    draw({ message });
  };
  // If the question cannot be answered, the form stays, and submitting it will show what is wrong.
  get("refusal", needs).then(showRefusal, () => {});
}

function focusInvalidField(form, name) {
  for (const element of form.elements) element.ariaInvalid = name && element.name === name ? "true" : null;
  form.querySelector("[aria-invalid]")?.focus();
}

export function field(label, control, hint) {
  return h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));
}

export const textInput = (name, props) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...props });

export function option(type, name, value, label, hint, checked = false) {
  return h(
    "label.option",
    {},
    h("input", { type, name, value, checked }),
    h("span", {}, label, h("small", {}, hint)),
  );
}

export const reasonField = (hint) =>
  field("Reason", textInput("reason", { maxlength: 253, spellcheck: "true" }), hint);
