// The card that shows a log: its buttons, and the element that `LogView` fills.

import { getLines } from "../core/api.js";
import { h } from "../core/dom.js";
import { feed, SLOW_POLL_SECONDS } from "../core/feeds.js";
import { number, plural } from "../core/format.js";
import { toast } from "../core/overlays.js";
import { preference, togglePreference } from "../core/preferences.js";
import { redraw } from "../core/redraw.js";
import { card, notice } from "./content.js";
import { button, searchBox } from "./controls.js";
import { LogView, MAX_LINES } from "./log-view.js";

const STORED_AT_THE_END = "Rota stores the log when the attempt ends.";

let view = null;

export function logCard(run, attempt, title) {
  const query = { namespace: run.namespace, name: run.name, attempt: attempt.number, shard: attempt.shard };
  const mounted = (element) => {
    view?.close();
    view = new LogView(element, query);
    redraw();
  };
  const intent = { intent: "follow", namespace: run.namespace, name: attempt.podName };
  const refusal = !attempt.finishTime && feed("refusal", intent, SLOW_POLL_SECONDS).data;
  const wraps = preference("wrap") === "Wrap";
  const tools = [
    h("span.muted", {}, title),
    searchBox("Filter lines", view?.filter, (text) => view.setFilter(text)),
    button("Wrap", () => togglePreference("wrap"), { shortcut: "w", "aria-pressed": wraps }),
    button("Follow", () => view.toggleFollowing(), {
      shortcut: "f",
      "aria-pressed": view?.following ?? true,
    }),
    button("", () => download(query, attempt.podName), {
      symbol: "download",
      "aria-label": "Download the log",
      "data-tip": "Download the log",
    }),
  ];
  return card(
    "Log",
    tools,
    [
      h("div.log", {
        key: attempt.podName,
        mounted,
        class: wraps && "wraps",
        role: "log",
        "aria-live": "off",
        "aria-label": "Log lines",
        tabindex: 0,
      }),
    ],
    view?.error && h("div.failure", { role: "alert" }, notice("Invalid", view.error)),
    refusal && h("div.failure", { role: "alert" }, notice("Invalid", refusal, " ", STORED_AT_THE_END)),
    view && h("footer.log-state", {}, state(view, attempt, refusal)),
  );
}

function state({ ended, error, lines, filter, matches, truncated, brokeOff }, attempt, refusal) {
  if (refusal) return null;
  if (!attempt.startTime && !attempt.finishTime && !lines.length) return "Its container has not started";
  const shown =
    lines.length >= MAX_LINES ? `The last ${number(MAX_LINES)} lines` : plural(lines.length, "line");
  return [
    !ended && !error && h("span.identity.busy", {}, "Live"),
    h("span", {}, filter ? `${number(matches)} of ${shown.toLowerCase()} match` : shown),
    truncated && h("span", {}, brokeOff ? "It may be incomplete" : "Its beginning was not stored"),
  ];
}

async function download(query, podName) {
  const texts = [];
  try {
    for await (const chunk of getLines("log", query)) {
      if (chunk.error) throw new Error(chunk.error);
      texts.push(chunk.text ?? "");
    }
  } catch (error) {
    return toast(error.message, "bad");
  }
  const href = URL.createObjectURL(new Blob(texts, { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: `${podName}.log` }).click();
  setTimeout(() => URL.revokeObjectURL(href));
}
