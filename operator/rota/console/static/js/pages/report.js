// The first page, which lists what needs a person.

import { h } from "../core/dom.js";
import { feed, SLOW_POLL_SECONDS } from "../core/feeds.js";
import { inChosenZone, number, plural } from "../core/format.js";
import { jobLink, runLink } from "../core/route.js";
import { rememberNamespaces, selectedNamespace } from "../core/session.js";
import { maintenanceButtons } from "../dialogs/maintenance.js";
import { rerunButton } from "../dialogs/rerun.js";
import { card, notice, placeholder, relativeTime, table, whenLoaded } from "../parts/content.js";
import { jobText, namespacePicker, spanPicker } from "../parts/filters.js";

/** @typedef {Schemas["ReportRow"]} Row */

/** @type {Record<Row["topic"], string>} */
const HEADINGS = {
  AtRisk: "Deadlines at risk",
  Approval: "Waiting for an approval",
  Repair: "Waiting for a repair",
  Failed: "Failures, by cause",
  Stuck: "Stuck",
  Late: "Late",
  Skipped: "Skipped",
  NotReady: "Not ready",
  Slower: "Slower than in the week before",
};

/** @type {(here: Place) => Content} */
export function reportPage({ query: { span = "12h" } }) {
  const namespace = selectedNamespace();
  const report = feed("/report", { namespace, span }, SLOW_POLL_SECONDS);
  rememberNamespaces(report.data?.items.flatMap((row) => row.jobs) ?? []);
  return [
    h("h1.unseen", {}, "Report"),
    h("div.toolbar", {}, namespacePicker(), spanPicker(span), maintenanceButtons(namespace)),
    whenLoaded(report, (found) => [
      found.items.length === 0 &&
        h("section.card", {}, placeholder("Nothing needs you", h("a.button", { href: "#/jobs" }, "See the Jobs"))),
      Object.entries(HEADINGS).map(([topic, title]) => {
        const rows = found.items.filter((row) => row.topic === topic);
        return rows.length > 0 && card(title, null, h("div.stacked.report", {}, rowTable(rows, found.since)));
      }),
      found.omittedRows > 0 &&
        notice("Idle", `${plural(found.omittedRows, "more row")} did not fit. Choose one namespace or a shorter time.`),
      found.unreadFailures > 0 &&
        notice("Idle", `${plural(found.unreadFailures, "earlier failure")} of the Jobs that failed most are not counted.`),
    ]),
  ];
}

/** @type {(rows: Row[], since: string) => ViewNode} */
function rowTable(rows, since) {
  const columns = ["What", "Jobs", { title: "Count", class: "amount" }, "When", h("span.unseen", {}, "Actions")];
  return table(
    columns,
    rows.map((row) =>
      h(
        "tr",
        { "data-row": true },
        h("td.text", {}, summary(row), h("small", {}, h("code", {}, row.command))),
        h("td.text", {}, jobs(row)),
        h("td.amount", {}, `${number(row.count)}${row.countIsPartial ? "+" : ""}`),
        h("td", {}, relativeTime(row.time)),
        h("td.actions", {}, row.mayRerun && rerunButton({ namespace: selectedNamespace(), since, cause: row.cause })),
      ),
    ),
  );
}

/** @type {(row: Row) => Content} */
function summary({ topic, summary: text, run, jobs: [job] }) {
  const href = run ? runLink(run.job, run) : job ? jobLink(job) : "#/jobs?state=invalid";
  // The summary of a failure quotes a log, whose times are not Rota's.
  return h("a", { href }, topic === "Failed" ? text : inChosenZone(text));
}

/** @type {(row: Row) => Content} */
function jobs({ jobs: named, jobCount }) {
  const links = named.map((job, index) => [index > 0 && ", ", h("a.subtle", { href: jobLink(job) }, jobText(job))]);
  return [links, jobCount > named.length && ` and ${number(jobCount - named.length)} more`];
}
