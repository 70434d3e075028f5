// The top bar and the notices that surround every page.

import { queryText } from "../core/api.js";
import { h } from "../core/dom.js";
import { staleFeed } from "../core/feeds.js";
import { clock, joinWithDots, zoneName } from "../core/format.js";
import { preference, togglePreference } from "../core/preferences.js";
import { session, signOut } from "../core/session.js";
import { signInLink } from "../core/sign-in.js";
import { showShortcuts } from "../dialogs/shortcuts.js";
import { notice, placeholder } from "./content.js";
import { button } from "./controls.js";

const TABS = [
  ["jobs", "Jobs"],
  ["timeline", "Timeline"],
  ["runs", "Runs"],
];

export function frame(here, page) {
  const stale = staleFeed();
  const namespace = session.scope === session.known.scope ? null : session.scope;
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
              "aria-keyshortcuts": index + 1,
            },
            text,
          ),
        ),
      ),
      h(
        "span.identity",
        {
          class: stale ? "bad" : "good",
          "data-tip": session.known.signIn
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
    h("main", { key: here.path, tabindex: -1 }, page),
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
    session.known.signIn && button("Sign out", signOut, { class: "plain" }),
  );
}

export function lockedOut(error) {
  if (signInLink())
    return h("main", {}, placeholder("You are not signed in", h("a", { href: signInLink() }, "Sign in")));
  if (error && error.status !== 401)
    return h("main", {}, placeholder("The console cannot start", error.message));
  return h(
    "main",
    {},
    placeholder(
      "This browser lacks the key",
      "Open the link that ",
      h("code", {}, "rota console"),
      " printed in your terminal. Each launch makes a new one.",
    ),
  );
}
