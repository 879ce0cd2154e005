// What `puku cluster check` would say.

import { h } from "./dom.js";
import { plural, sentence } from "./format.js";
import { icon } from "./widgets.js";

export const VERDICTS = { ok: "All is well", warning: "Needs attention", critical: "Critical" };

/** @param {Finding} finding */
function findingItem({ level, subject, problem, remedy, command }) {
  return h(
    `li.${level}`,
    {},
    icon(level),
    h(
      "div",
      {},
      h("h3", {}, h("span.unseen", {}, `${level}: `), h("bdi", {}, sentence(subject))),
      h("p", {}, problem),
      remedy && h("p.muted", {}, remedy),
      command && h("code.command", {}, command),
    ),
  );
}

/** @param {Health} health */
function summary({ level, findings, masters, servers_up, tally }) {
  const faults = findings.filter((finding) => finding.level !== "note").length;
  if (level === "ok")
    return `${plural(masters.length, "master")} and ${plural(servers_up, "tablet server")} answer, and every tablet has its replicas and a leader.`;
  if (level === "warning") return `${plural(faults, "problem")}. All rows are still served.`;
  if (tally.unavailable === 0) return `${plural(faults, "problem")}.`;
  return `${plural(faults, "problem")}. ${plural(tally.unavailable, "tablet")} cannot be read or written.`;
}

/** @param {Health} health */
export const healthCard = (health) =>
  h(
    `section.card.health.${health.level}`,
    { "aria-label": "Health" },
    h(
      "header",
      {},
      icon(health.level),
      h("h2", {}, VERDICTS[health.level]),
      h("p", {}, summary(health)),
    ),
    health.findings.length > 0 && h("ul.findings", {}, health.findings.map(findingItem)),
  );
