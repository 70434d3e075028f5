// The building blocks of pages: cards, headings, tables, notices and times.

import { h } from "../core/dom.js";
import { duration, fullTime, relative, shortTime, toMilliseconds, zoneName } from "../core/format.js";
import { stateIcon, tone } from "./states.js";

export function card(title, tools, ...content) {
  return h(
    "section.card",
    { "aria-label": title },
    h("header", {}, h("h2", {}, title), h("div.tools", {}, tools)),
    content,
  );
}

export function heading({ trail, title, badges, about, tools }) {
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      h(
        "nav.trail",
        { "aria-label": "Breadcrumb" },
        trail.map((step) => h("span", {}, step)),
      ),
      h("div.title", {}, h("h1", {}, title), badges),
      about && h("p.about", {}, about),
    ),
    h("div.tools", {}, tools),
  );
}

/** Draws a table. Each of `columns` is a title, or `[title, class]`. */
export function table(columns, rows) {
  const heads = columns
    .map((column) => [column].flat())
    .map(([title, name]) => h("th", { scope: "col", class: name }, title));
  return h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows)));
}

/** Draws `[name, value]` pairs, and leaves out those without a value. */
export function factList(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    {},
    given.map(([name, value]) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value))),
  );
}

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export function valueList(byName) {
  const pairs = Object.entries(byName).map(([name, value]) =>
    h("div", { key: name }, h("dt", {}, name), h("dd", {}, asText(value))),
  );
  return pairs.length > 0 && h("dl.values", {}, pairs);
}

export const placeholder = (title, ...hint) =>
  h("div.blank", {}, h("strong", {}, title), hint.length > 0 && h("p", {}, hint));

export const notice = (state, ...content) =>
  h("div.notice", { class: tone(state) }, stateIcon(state), h("div", {}, content));

/** Shows a feed's data, or why there is none. */
export function whenLoaded({ data, error }, show) {
  if (data !== undefined) return show(data);
  return error
    ? h("div.failure", { role: "alert" }, notice("Invalid", error.message))
    : h("div.blank.loading", {}, "Loading…");
}

export const relativeTime = (time) =>
  time && h("time", { datetime: time, "data-tip": `${fullTime(time)} ${zoneName()}` }, relative(time));

/**
 * Shows the time of the next run. That time is slightly in the past until the next poll replaces it, so it is
 * shown as late only after a longer delay, which means that Rota is behind.
 */
export function upcomingTime(time) {
  const overdue = time ? (Date.now() - toMilliseconds(time)) / 1000 : 0;
  if (overdue > 15) return h("span.toned.warn", {}, `${duration(overdue, 1)} late`);
  return overdue > 0 ? "now" : relativeTime(time);
}

export const absoluteTime = (time) =>
  time && h("time", { datetime: time, "data-tip": relative(time) }, shortTime(time));

/** Draws a progress bar. `thousandths` is a run's progress, from 0 to 1000. */
export function progressBar(thousandths, state) {
  const percent = Math.floor(thousandths / 10);
  return h(
    "span.meter",
    { class: tone(state), role: "progressbar", "aria-label": "Progress", "aria-valuenow": percent },
    h("span.track", {}, h("span", { style: { width: `${thousandths / 10}%` } })),
    h("span.amount", {}, `${percent}%`),
  );
}
