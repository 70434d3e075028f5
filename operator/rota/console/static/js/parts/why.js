// A notice that expands to show what `rota why` would say. That takes many reads, so it is requested only
// while the notice is expanded.

import { h } from "../core/dom.js";
import { feed, SLOW_POLL_SECONDS } from "../core/feeds.js";
import { route, setQuery } from "../core/route.js";
import { notice, whenLoaded } from "./content.js";
import { button } from "./controls.js";

export function whyNotice(state, subject, ...content) {
  const open = Boolean(route().query.why);
  const explained = ({ summary, details }) =>
    h(
      "div.why",
      {},
      h("strong", {}, summary),
      details.map((line) => h("p", {}, line)),
    );
  return notice(
    state,
    button("Why?", () => setQuery({ why: open ? null : "open" }), {
      class: "ask-why",
      shortcut: "y",
      "aria-expanded": open,
    }),
    content,
    open && whenLoaded(feed("why", subject, SLOW_POLL_SECONDS), explained),
  );
}
