// Handles keyboard shortcuts. Each control declares its own with `aria-keyshortcuts`, so a key does exactly
// what a click would.

import { preference } from "./preferences.js";

const ARROWS = { ArrowLeft: -1, ArrowRight: 1 };
const ROW_KEYS = { j: 1, k: -1 };

export function listenToKeys() {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const handled = event.target.matches("input, select, textarea")
      ? handleKeyInField(event)
      : handleKeyInMarks(event) || handleKeyOnPage(event);
    if (handled) event.preventDefault();
  });
}

function handleKeyInField({ key, target }) {
  if (target.type !== "search") return false;
  if (key === "Escape" && !target.value) target.blur();
  return (key === "Enter" || key === "ArrowDown") && moveRowFocus(1);
}

// A row of chart marks is a single Tab stop, and the arrow keys move along it.
function handleKeyInMarks({ key, target }) {
  const marks = [...(target.closest("[data-marks]")?.querySelectorAll("[data-tip]") ?? [])];
  const mark = key in ARROWS && marks[marks.indexOf(target) + ARROWS[key]];
  if (mark) mark.focus();
  return mark;
}

function handleKeyOnPage({ key }) {
  if (preference("keys") === "Off") return false;
  if (key in ROW_KEYS) return moveRowFocus(ROW_KEYS[key]);
  const selector = `[aria-keyshortcuts="${CSS.escape(key)}"]`;
  const row = document.activeElement.closest("[data-row]");
  const control = row?.querySelector(selector) ?? document.querySelector(`${selector}:not([data-row] *)`);
  if (control?.matches("input, select")) control.focus();
  else control?.click();
  return control;
}

function moveRowFocus(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const row = rows[rows.indexOf(document.activeElement.closest("[data-row]")) + step];
  (row?.matches("a") ? row : row?.querySelector("a"))?.focus();
  return row;
}
