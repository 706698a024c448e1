"use strict";
// Draws one case. Users' text only ever goes into text nodes and attribute values.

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

// What stands between backticks is set as code.
const prose = (text = "") => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? make("code", {}, part) : part));

function duration(ms) {
  const units = [["h", 3600e3, 7200e3], ["min", 60e3, 120e3], ["s", 1e3, 1e3], ["ms", 1, 0]];
  const [unit, size] = units.find(([, , from]) => ms >= from);
  return `${+(ms / size).toPrecision(3)} ${unit}`;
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
  // The turning point may be out of sight, so a step that went wrong says where it is.
  const relation = (step, at) => {
    if (step.cut) return make("span", { class: "cut-label" }, "permission changes here");
    const wrong = step.marks.some((mark) => mark.status === "violation");
    return wrong && firstCut >= 0 && at > firstCut && `· after step ${steps[firstCut].index}`;
  };
  const headings = steps.map((step, at) =>
    make(
      "th",
      { scope: "col", ...column(step, at) },
      make("small", {}, `step ${step.index} `, relation(step, at)),
      prose(step.action),
    ),
  );
  // What was neither assessed nor seen would only crowd out what was. It is told below instead.
  const blank = (mark) => mark.status === "not_assessed" && !mark.observed;
  const marks = steps.flatMap((step) => step.marks).filter((mark) => !blank(mark));
  const unassessed = ["decision", "effect"].map((role) => {
    const where = steps.filter((step) => step.marks.some((mark) => mark.role === role && blank(mark)));
    const numbers = where.map((step) => step.index).join(", ");
    return numbers && make("p", { class: "legend" }, `No ${role} is judged at these steps: ${numbers}.`);
  });
  const lanes = [...new Set(marks.map((mark) => mark.lane))].map((lane) => {
    const within = (role) => (mark) => mark.lane === lane && mark.role === role && !blank(mark);
    const roles = ["decision", "effect"].filter((role) => marks.some(within(role)));
    const lines = roles.map((role) =>
      make(
        "tr",
        {},
        make("th", { scope: "row" }, lane || `${role}s`, lane && make("small", {}, `${role}s`)),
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
  // A narrow screen has no room for columns, so it gets the steps one below the other.
  const stacked = steps.map((step, at) => {
    const seen = step.marks.filter((mark) => !blank(mark));
    const labelled = seen.map((mark) => make("div", {}, make("small", {}, `${mark.lane} ${mark.role}`), drawMark(mark)));
    const title = make("small", {}, `step ${step.index} `, relation(step, at));
    return make("li", column(step, at), title, make("b", {}, prose(step.action)), labelled);
  });
  return make("div", {}, make("div", region, table), make("ol", { class: "steps" }, stacked), nothing, unassessed);
}

// Where times were observed: a line for each step, with a bar for as long as it lasted.
function drawAxis(steps) {
  const span = Math.max(...steps.flatMap((step) => step.at)) || 1;
  const percent = (ms) => `${(100 * ms) / span}%`;
  const cuts = steps.filter((step) => step.cut);
  const placed = (element, from, until) => {
    element.style.left = percent(from);
    if (until) element.style.width = percent(until - from);
    return element;
  };
  const lines = steps.map((step) => {
    const [mark] = step.marks;
    const bar = make("span", { class: `bar ${mark.role}`, "data-status": mark.status });
    const rules = cuts.map((cut) => placed(make("span", { class: "rule" }), cut.at[0]));
    const flag = mark.status !== "ok" && make("b", {}, ` ${MARKS[mark.status]}`);
    return make(
      "li",
      { "data-status": mark.status },
      make("div", {}, mark.observed, flag, make("small", {}, step.action)),
      make("div", { class: "track" }, rules, placed(bar, ...step.at)),
    );
  });
  const scale = make("div", { class: "scale" }, make("small", {}, "0"), make("small", {}, duration(span)));
  return make("ol", { class: "axis", "aria-label": "Time axis" }, lines, make("li", {}, make("div", {}), scale));
}

function drawListing({ file, first_line: first, lines, marked, note }) {
  const rows = lines.map((line, at) => {
    const text = `${String(first + at).padStart(4)}  ${line}`;
    return first + at === marked ? make("mark", {}, text, make("b", {}, `  ← ${note}`)) : make("span", {}, text);
  });
  return make("figure", { class: "listing" }, make("figcaption", {}, `${file}:${marked}`), make("pre", {}, rows));
}

// A line for each party, and an arrow for each message. Its words stand above it, where they can wrap.
function drawDiagram({ parties, arrows }) {
  const notes = { held: "· held by ace", violation: MARKS.violation };
  const rows = arrows.map(([text, source, target, isReply, status]) => {
    const [from, to] = [parties.indexOf(source), parties.indexOf(target)];
    const words = text && make("span", {}, prose(text), notes[status] && make("b", {}, ` ${notes[status]}`));
    if (from < 0 || to < 0) return make("li", { class: "band", "data-status": status }, words);
    const kind = `arrow ${to < from ? "leftward" : "rightward"} ${isReply ? "reply" : ""}`;
    const arrow = make("div", { class: kind, role: "img", "aria-label": `from ${source} to ${target}` });
    const row = make("li", { "data-status": status }, words && make("p", {}, words), arrow);
    row.style.setProperty("--from", Math.min(from, to));
    row.style.setProperty("--span", Math.abs(to - from));
    return row;
  });
  const heads = make("div", { class: "parties" }, parties.map((party) => make("b", {}, party)));
  const figure = make("figure", { class: "diagram", "aria-label": "Sequence diagram" }, heads, make("ol", {}, rows));
  figure.style.setProperty("--parties", parties.length || 1);
  return figure;
}

// For a narrow screen: the turning point and the first violation, before anything that scrolls.
function drawGist(steps) {
  const wrong = (mark) => mark.status === "violation";
  const at = steps.findIndex((step) => step.marks.some(wrong));
  if (at < 0) return null;
  const cut = steps.slice(0, at).findLast((step) => step.cut);
  const said = (step) => make("div", {}, `Step ${step.index}: ${step.action}`);
  return make("div", { class: "gist" }, cut && said(cut), said(steps[at]), drawMark(steps[at].marks.find(wrong)));
}

function drawCommand(command) {
  const [block, copy] = [make("pre", {}, command), make("button", { type: "button" }, "Copy")];
  copy.addEventListener("click", async () => {
    getSelection().selectAllChildren(block);
    copy.textContent = await navigator.clipboard.writeText(command).then(() => "Copied", () => "Selected");
  });
  return make("figure", { class: "command" }, make("figcaption", {}, "To repeat this case:"), block, copy);
}

function drawStory({ sentence, reasons, timeline }) {
  const steps = timeline?.steps ?? [];
  const timed = steps.length && steps.every((step) => step.at && step.marks.length);
  const picture = timeline?.listing ? drawListing(timeline.listing) : timeline?.diagram && drawDiagram(timeline.diagram);
  return [
    make(
      "div",
      {},
      make("p", { class: "sentence" }, prose(sentence)),
      picture || (!timed && drawGist(steps)),
      timeline?.repeat && drawCommand(timeline.repeat),
    ),
    make("div", { class: "setting" }, timeline?.setting.map((line) => make("div", {}, prose(line)))),
    timed ? drawAxis(steps) : steps.length ? drawTimeline(steps) : make("div", {}),
    make("ul", { class: "reasons" }, reasons.map((reason) => make("li", {}, prose(reason)))),
  ];
}
