"use strict";
// Users' text only ever goes into text nodes and attribute values: there is no innerHTML here.

const data = JSON.parse(document.getElementById("data").textContent);
const { rows, chunks } = data;
const signs = Object.fromEntries(data.signs);
const PAGE_ROWS = 100;
const MARKS = {
  ok: "✓",
  violation: "✖ violation",
  missing: "? no evidence",
  error: "! harness error",
  not_assessed: "○",
};

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const badge = (status, label) =>
  make("span", { class: "badge", "data-status": status }, `${signs[status]} ${label}`);

async function panelsOf(row) {
  const [chunk, place] = row.at;
  const bytes = Uint8Array.from(atob(chunks[chunk]), (character) => character.charCodeAt(0));
  const plain = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(plain).json())[place];
}

function drawMark(mark) {
  const attributes = { class: `mark ${mark.role}`, "data-status": mark.status };
  const sign = MARKS[mark.status];
  if (mark.status === "not_assessed") return make("div", attributes, `${sign}\u00a0${mark.observed}`);
  if (mark.status === "ok") {
    const worded = mark.expected && mark.expected !== mark.observed;
    const expected = worded && make("small", {}, `expected ${mark.expected}`);
    return make("div", attributes, `${sign}\u00a0${mark.observed ?? "nothing"}`, expected);
  }
  attributes.class += " notable";
  const pair = (name, text) => [make("dt", {}, name), make("dd", {}, text ?? "nothing")];
  const [seq, hash] = mark.event ?? [];
  return make(
    "div",
    attributes,
    make("b", {}, sign),
    make("dl", {}, pair("expected", mark.expected), pair("seen", mark.observed)),
    hash && make("code", { title: hash }, `event ${seq} · ${hash.slice(0, 12)}`),
  );
}

function drawTimeline(steps) {
  const firstCut = steps.findIndex((step) => step.cut);
  const column = (step, at) => ({
    class: `${step.cut ? "cut" : ""} ${firstCut >= 0 && at >= firstCut ? "after" : ""}`,
  });
  // On a narrow screen the cut may be out of sight, so a step that went wrong says where it is.
  const relation = (step, at) => {
    if (step.cut) return make("span", { class: "cut-label" }, "the cut");
    const wrong = step.marks.some((mark) => mark.status === "violation");
    return wrong && firstCut >= 0 && at > firstCut && "· after the cut";
  };
  const headings = steps.map((step, at) =>
    make(
      "th",
      { scope: "col", ...column(step, at) },
      make("small", {}, `step ${step.index} `, relation(step, at)),
      step.action,
    ),
  );
  // What was neither assessed nor seen would only crowd out what was. It is told below instead.
  const blank = (mark) => mark.status === "not_assessed" && !mark.observed;
  const marks = steps.flatMap((step) => step.marks).filter((mark) => !blank(mark));
  const unassessed = ["decision", "effect"].map((role) => {
    const where = steps.filter((step) => step.marks.some((mark) => mark.role === role && blank(mark)));
    const numbers = where.map((step) => step.index).join(", ");
    return numbers && make("p", { class: "legend" }, `No ${role} is assessed at step ${numbers}.`);
  });
  const lanes = [...new Set(marks.map((mark) => mark.lane))].map((lane) => {
    const within = (role) => (mark) => mark.lane === lane && mark.role === role && !blank(mark);
    const roles = ["decision", "effect"].filter((role) => marks.some(within(role)));
    const lines = roles.map((role) =>
      make(
        "tr",
        {},
        make("th", { scope: "row" }, lane || "all", make("small", {}, `${role}s`)),
        steps.map((step, at) =>
          make("td", column(step, at), step.marks.filter(within(role)).map(drawMark)),
        ),
      ),
    );
    return make("tbody", {}, lines);
  });
  const head = make("thead", {}, make("tr", {}, make("th", {}, make("small", {}, "time →")), headings));
  const region = { class: "scroll", tabindex: 0, role: "region", "aria-label": "Timeline" };
  const nothing = !marks.length && make("p", { class: "nothing" }, "No decision or effect was seen.");
  const table = make("table", { class: "timeline" }, head, lanes);
  return make("div", {}, make("div", region, table), nothing, unassessed);
}

function drawPanel({ title, status, label, reasons, timeline }) {
  return make(
    "div",
    { class: "panel" },
    make("div", {}, title && make("h3", {}, `${title} `, badge(status, label))),
    make("ul", { class: "reasons" }, reasons.map((reason) => make("li", {}, reason))),
    make("div", { class: "setting" }, timeline?.setting.map((line) => make("div", {}, line))),
    timeline?.steps.length ? drawTimeline(timeline.steps) : make("div", {}),
  );
}

const linkTo = (row) => `#case=${encodeURIComponent(row.name)}`;

async function fill(element, row) {
  const legend = "Square: a decision. Round: an effect. ✓ as expected. ○ not assessed. ";
  const panels = make("div", { class: "panels" }, (await panelsOf(row)).map(drawPanel));
  const link = make("a", { href: linkTo(row) }, "Link to this case");
  element.append(make("div", { class: "opened" }, panels, make("p", { class: "legend" }, legend, link)));
  // A timeline that is wider than its place starts where something went wrong.
  const shifts = [...element.querySelectorAll(".scroll")].map((scroll) => {
    const worst = scroll.querySelector('[data-status="violation"]') ?? scroll.querySelector(".notable");
    return worst ? worst.getBoundingClientRect().right - scroll.getBoundingClientRect().right + 16 : 0;
  });
  for (const scroll of element.querySelectorAll(".scroll")) scroll.scrollLeft = Math.max(...shifts);
}

function drawRow(row) {
  if (!row.element) {
    const summary = make(
      "summary",
      {},
      badge(row.status, row.label),
      make("span", { class: "name" }, row.name),
      make("span", { class: "why" }, row.why[0]),
    );
    row.element = make("details", { class: "case" }, summary);
    row.element.addEventListener("toggle", () => fill(row.element, row), { once: true });
  }
  return row.element;
}

function start() {
  const [list, filters, search, more, shown] = ["cases", "filters", "search", "more", "shown"].map(
    (id) => document.getElementById(id),
  );
  let status = "";
  let limit = PAGE_ROWS;
  let linked = null;

  function refresh() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matching = rows.filter((row) => {
      row.text ??= [row.name, row.label, ...row.why].join(" ").toLowerCase();
      return (!status || row.status === status) && words.every((word) => row.text.includes(word));
    });
    const visible = matching.slice(0, limit);
    if (linked && !visible.includes(linked)) visible.unshift(linked);
    list.replaceChildren(...visible.map(drawRow));
    shown.textContent = `Showing ${visible.length} of ${matching.length}.`;
    more.hidden = visible.length >= matching.length;
    for (const button of filters.children) {
      button.setAttribute("aria-pressed", button.value === status);
    }
  }

  function narrow(wanted) {
    [status, limit, linked] = [wanted, PAGE_ROWS, null];
    refresh();
  }

  function follow() {
    const name = new URLSearchParams(location.hash.slice(1)).get("case");
    linked = rows.find((row) => row.name === name) ?? null;
    if (!linked) return false;
    [status, search.value] = ["", ""];
    refresh();
    linked.element.open = true;
    linked.element.firstChild.focus({ preventScroll: true });
    linked.element.scrollIntoView();
    return true;
  }

  for (const value of ["", ...Object.keys(signs)]) {
    const count = rows.filter((row) => !value || row.status === value).length;
    const name = value ? `${signs[value]} ${value}` : "All";
    const button = make("button", { type: "button", value }, `${name} ${count}`);
    button.addEventListener("click", () => narrow(value));
    if (count) filters.append(button);
  }
  search.addEventListener("input", () => narrow(status));
  more.addEventListener("click", () => {
    limit += PAGE_ROWS;
    refresh();
  });
  window.addEventListener("hashchange", follow);
  if (!follow()) {
    refresh();
    if (!["PASS", "out of scope"].includes(rows[0].status)) rows[0].element.open = true;
  }
}

if (rows.length) start();
