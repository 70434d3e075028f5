// The top bar and the notices that surround every page.

import { queryText } from "../core/api.js";
import { h } from "../core/dom.js";
import { staleFeed } from "../core/feeds.js";
import { clock, joinWithDots, zoneName } from "../core/format.js";
import { preference, togglePreference } from "../core/preferences.js";
import { firstNamespace, session, signOut } from "../core/session.js";
import { showShortcuts } from "../dialogs/shortcuts.js";
import { signOutProblem } from "./access.js";
import { notice } from "./content.js";
import { button } from "./controls.js";

// The position of a tab is its shortcut.
const TABS = [
  ["report", "Report"],
  ["jobs", "Jobs"],
  ["timeline", "Timeline"],
  ["runs", "Runs"],
  ["search", "Logs"],
  ["audit", "Audit"],
];

/** @type {(here: Place, page: Content) => Content} */
export function frame(here, page) {
  const stale = staleFeed();
  const namespace = session.scope === firstNamespace() ? null : session.scope;
  return [
    button("Skip to content", () => document.querySelector("main").focus(), { class: "skip-link" }),
    h(
      "header.top",
      {},
      h("a.brand", { href: "#/" }, h("img", { src: "/static/icon.svg", alt: "" }), "Rota"),
      h(
        "nav",
        { "aria-label": "Main" },
        TABS.map(([name, text], index) =>
          h(
            "a",
            {
              href: `#/${name}${queryText({ namespace })}`,
              "aria-current": name === here.page && "page",
              "aria-keyshortcuts": String(index),
            },
            text,
          ),
        ),
      ),
      h(
        "span.identity",
        {
          class: stale ? "bad" : "good",
          "data-tip": session.known.isShared
            ? "The user whose rights apply"
            : "The kubeconfig's context, and the user that the console acts as",
        },
        joinWithDots(session.known.context, session.known.user),
      ),
      settings(),
    ),
    stale &&
      h(
        "div.stale",
        { role: "alert" },
        notice(
          "Invalid",
          h("strong", {}, `Not updated since ${clock(stale.lastAnswered)}. `),
          stale.error?.message ?? "Rota is slow to answer.",
        ),
      ),
    h("main", { key: here.path, tabindex: -1 }, signOutProblem(), page),
  ];
}

function settings() {
  const zone = preference("zone") === "UTC" ? "UTC" : `local, ${zoneName()}`;
  return h(
    "div.settings",
    {},
    button(`${clock(Date.now())} ${zoneName()}`, () => togglePreference("zone"), {
      class: "plain",
      shortcut: "u",
      "aria-label": `Times: ${zone}`,
      "data-tip": "Switch between local time and UTC",
    }),
    button(preference("theme"), () => togglePreference("theme"), {
      class: "plain",
      symbol: "theme",
      shortcut: "t",
      "aria-label": `Theme: ${preference("theme")}`,
    }),
    button(h("kbd", {}, "?"), showShortcuts, {
      class: "plain",
      shortcut: "?",
      "aria-label": "Keyboard shortcuts",
    }),
    session.known.isShared && button("Sign out", signOut, { class: "plain" }),
  );
}
