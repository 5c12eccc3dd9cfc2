// Draws the chart: the cluster's lanes on top, then the rows by pool, all on one axis.
import { keyOf, linkTo, view } from "./address.js";
import { Axis } from "./axis.js";
import { clusterLanes } from "./cluster.js";
import { byId, element, update } from "./dom.js";
import { lane } from "./lane.js";
import { rowLane } from "./row.js";
import { groupedRows, isOpen, unfoldedRows } from "./rows.js";
import { healthyIn, keptOutIn, watchedIn } from "./summary.js";
import { count } from "./text.js";
import { inFull } from "./time.js";

const MORE_ROWS = 100;
const PIXELS_PER_TICK = 170;
const unfolded = new Map();

export function unfold(group) {
  unfolded.set(group, (unfolded.get(group) ?? 0) + MORE_ROWS);
}

// How many of a group's incidents were open at each moment, so that a burst shows with its rows folded away.
function density(rows, axis) {
  const changes = rows
    .filter((each) => each.since)
    .flatMap((each) => [[each.since, 1], ...(each.closedAt ? [[each.closedAt, -1]] : [])])
    .sort(([a], [b]) => Date.parse(a) - Date.parse(b));
  let open = 0;
  // At most one step for each half percent of the axis, however many incidents there are.
  const steps = changes.map(([at, change]) => ({ at, open: (open += change) }));
  const slots = Map.groupBy(steps, (step) => Math.round(2 * axis.percent(Date.parse(step.at))));
  const shown = [...slots.values()].map((slot) => slot.at(-1));
  const most = Math.max(1, ...shown.map((step) => step.open));
  return axis.bars(shown, axis.now, (step) => {
    const style = { height: step.open ? `${15 + (75 * step.open) / most}%` : "0" };
    return element("span", { class: "density", title: `${inFull(step.at)}\n${step.open} open`, style });
  });
}

function poolNote(name, { nodes, controller }) {
  if (name === "apps" || !nodes) return "";
  const own = nodes.filter((each) => each.group === name);
  if (!own.length) return "It has no nodes now.";
  const watched = controller.state === "running" ? `, ${watchedIn(own)} watched` : "";
  const keptOut = keptOutIn(own).map(([number, why]) => `, ${number} ${why}`);
  return `${count(own.length, "node")}: ${healthyIn(own)} healthy${keptOut.join("")}${watched}`;
}

function moreButton(name, folded) {
  const open = folded.filter(isOpen).length;
  const number = folded.length > MORE_ROWS ? `${MORE_ROWS} more of ${folded.length}` : `${folded.length} more`;
  return element("button", { class: "more", "data-group": name }, `Show ${number}${open ? ` (${open} open)` : ""}`);
}

function group(name, rows, shown, scene) {
  const visible = new Set(shown);
  const folded = rows.filter((row) => !visible.has(row));
  const note = poolNote(name, scene.data);
  const cells = { label: name, track: folded.length > 0 && density(rows, scene.axis), note: element("span", { title: note }, note) };
  const link = name === "apps" ? {} : { ...linkTo(name), "aria-current": view().target === name && "true" };
  const lanes = [lane("heading", cells, link), shown.map((row) => rowLane(row, scene))];
  return element("section", { class: "group", "data-key": name }, lanes, folded.length > 0 && moreButton(name, folded));
}

function tally(rows, { incidents }) {
  const listed = rows.filter((each) => each.name);
  const hidden = incidents.filter(isOpen).length - listed.filter(isOpen).length;
  const warning = hidden ? `. This view leaves out ${count(hidden, "open incident")}.` : "";
  return incidents.length ? `${listed.length} of ${count(incidents.length, "incident")}${warning}` : "";
}

function whyEmpty(data) {
  if (view().search.trim()) return data.nodes ? "Nothing matches this search." : "No incident or app matches this search.";
  if (!data.incidents.length) return "";
  return view().open ? "No open incident is in this time range." : "No incident is in this time range.";
}

export function drawChart(data, range, isStale) {
  const axis = new Axis(range, Date.parse(data.now), Math.max(4, byId("chart").clientWidth / PIXELS_PER_TICK));
  const scene = { data, range, axis, isStale };
  const groups = groupedRows(data, view(), range);
  const shown = unfoldedRows(groups, unfolded, keyOf(view()));
  const all = [...groups.values()].flat();
  update(byId("count"), tally(all, data));
  byId("chart").style.setProperty("--first", `${axis.percent(axis.tickTimes[0] ?? axis.start)}%`);
  byId("chart").style.setProperty("--step", `${axis.percent(axis.start + axis.step)}%`);
  update(
    byId("chart"),
    clusterLanes(data, axis, isStale),
    !all.length && whyEmpty(data) && element("p", "empty", whyEmpty(data)),
    [...groups].map(([name, rows]) => group(name, rows, shown.get(name), scene)),
  );
}
