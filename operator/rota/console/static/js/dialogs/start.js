// The dialog for starting a run or a cycle. Its form is built from the declared parameters.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { joinWithDots } from "../core/format.js";
import { toast } from "../core/overlays.js";
import { navigate, runLink } from "../core/route.js";
import { notice, placeholder } from "../parts/content.js";
import { field, openDialog, textInput } from "./dialog.js";
import { priorityField } from "./priority.js";

const PREFIX = "parameters.";
const EXAMPLES = { Date: "YYYY-MM-DD" };
const started = new Set();

/** Opens the dialog. If `earlier` is given, the form is filled in with that run's values. */
export async function openStartDialog(job, earlier) {
  const spec = await get("spec", job).catch((error) => toast(error.message, "bad"));
  if (!spec) return;
  const given = new Map(Object.entries(earlier?.parameters ?? {}));
  openDialog({
    title: `Run ${job.name}`,
    subject: job,
    needs: { intent: "start", kind: job.kind, namespace: job.namespace },
    verb: "Run",
    fields: [
      spec.suspend && notice("Suspended", "It is suspended, so this run will be skipped."),
      (spec.parameters ?? []).map((parameter) => parameterField(parameter, given.get(parameter.name))),
      job.kind === "Job" ? groupField(earlier) : startField(spec.tasks),
      priorityField({ placeholder: String(spec.priority ?? 0) }),
    ],
    submit: (form) => start(job, form),
  });
}

async function start(job, form) {
  // An empty field is left out, so that its default applies.
  const filled = Object.entries(form).filter(([name, value]) => name.startsWith(PREFIX) && value !== "");
  const parameters = Object.fromEntries(filled.map(([name, value]) => [name.slice(PREFIX.length), value]));
  const { name } = await post("start", {
    ...job,
    parameters,
    group: form.group?.trim() || null,
    priority: form.priority ? Number(form.priority) : null,
    startAt: form.startAt ? [form.startAt] : [],
  });
  started.add(name);
  navigate(runLink(job, name));
}

/** Returns a placeholder for a run that was started here and that the operator has not seen yet. */
export function pendingRunPlaceholder({ data, error }, name) {
  return (
    data === undefined &&
    (error?.status === 404 || error?.status >= 500) &&
    started.has(name) &&
    placeholder(`${name} is in the cluster`, error.status === 404
        ? "Waiting for Rota to take it up…"
        : "Rota does not answer, and will start it when it is back. There is no need to run it again.")
  );
}

function parameterField(
  { name, type = "String", required, default: fallback, choices = [], pattern, description },
  given,
) {
  const needed = Boolean(required) && fallback == null;
  const offered = (choices.length || type !== "Boolean" ? choices : ["true", "false"]).map(String);
  const value = String(given ?? "");
  const props = { name: PREFIX + name, required: needed };
  const control = offered.length
    ? h(
        "select",
        props,
        h(
          "option",
          { value: "" },
          fallback != null ? `Default: ${fallback}` : needed ? "Choose…" : "No value",
        ),
        offered.map((choice) => h("option", { value: choice, selected: choice === value }, choice)),
      )
    : // A one-line field would drop the line breaks of an earlier run's value.
      h(value.includes("\n") ? "textarea" : "input", {
        ...props,
        value,
        autocomplete: "off",
        spellcheck: "false",
        placeholder: fallback ?? EXAMPLES[type],
      });
  const label = [h("code", {}, name), h("span.muted", {}, ` ${joinWithDots(type, needed && "required")}`)];
  return field(label, control, joinWithDots(description, pattern && `Must match ${pattern}`));
}

function groupField(earlier) {
  const value = earlier?.group === "default" ? "" : earlier?.group;
  return field(
    "Group",
    textInput("group", { value, placeholder: "default" }),
    "Groups take turns in the queue.",
  );
}

function startField(tasks) {
  const options = tasks.map(({ name }) => h("option", { value: name }, name));
  return field(
    "Start at",
    h("select", { name: "startAt" }, h("option", { value: "" }, "The beginning"), options),
    "Tasks that do not come after this one count as done.",
  );
}
