// The dialog that lists the keyboard shortcuts.

import { h } from "../core/dom.js";
import { preference, togglePreference } from "../core/preferences.js";
import { openDialog } from "./dialog.js";

const SHORTCUTS = [
  ["0 1 2", "Report, Jobs, timeline"],
  ["3 4 5", "Runs, logs, audit"],
  ["/", "Search Jobs or items, or filter the log"],
  ["n", "Choose the namespace"],
  ["j k", "Next or previous row or task; Enter opens it"],
  ["[ ]", "Previous or next page"],
  ["← →", "Along a row of results, a chart or a lane"],
  ["r p s", "Run, pause or resume, stop"],
  ["y", "Why it waits, or failed"],
  ["h l .", "Timeline: earlier, later, now"],
  ["f w", "Log: follow, wrap"],
  ["c + -", "Flow: choose the cycle, zoom"],
  ["t u", "Theme; local time or UTC"],
];

export function showShortcuts() {
  /** @type {(shortcut: string[]) => ViewNode} */
  const row = ([keys, effect]) =>
    h(
      "div",
      {},
      h(
        "dt",
        {},
        keys.split(" ").map((key) => h("kbd", {}, key)),
      ),
      h("dd", {}, effect),
    );
  openDialog({
    title: "Keyboard shortcuts",
    fields: [
      h("dl.shortcuts", {}, SHORTCUTS.map(row)),
      h(
        "label.option",
        {},
        h("input", {
          type: "checkbox",
          checked: preference("keys") === "On",
          onchange: () => togglePreference("keys"),
        }),
        "Use single-key shortcuts",
      ),
    ],
  });
}
