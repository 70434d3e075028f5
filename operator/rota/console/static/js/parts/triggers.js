// The card that shows the triggers of a Job or a flow, and what became of their last events.

import { h } from "../core/dom.js";
import { feed, SLOW_POLL_SECONDS } from "../core/feeds.js";
import { joinWithDots, number } from "../core/format.js";
import { card, relativeTime, table } from "./content.js";

/** Draws nothing if there are no triggers, or if the user may not read them. */
export function triggersCard({ kind, namespace, name }) {
  const triggers = feed("triggers", { kind, namespace, name }, SLOW_POLL_SECONDS).data ?? [];
  return triggers.length > 0 && card("Triggers", null, table(["Trigger", "Last event"], triggers.map(row)));
}

function row({ name, after, problem, lastEvent, lastRefusal, counts = {} }) {
  const totals = Object.entries(counts).map(([outcome, count]) => `${number(count)} ${outcome}`);
  const cause = problem ?? (lastEvent?.outcome === "Refused" ? lastRefusal?.message : null);
  return h(
    "tr",
    { key: name },
    h("td.name", {}, name, h("small", {}, after ? `After ${after}` : "HTTP")),
    h(
      "td.wide",
      { "data-tip": joinWithDots(...totals) },
      lastEvent ? [lastEvent.outcome, " ", relativeTime(lastEvent.time)] : h("span.muted", {}, "None"),
      cause && h("small.clip.toned.bad", { "data-tip": cause }, cause),
    ),
  );
}
