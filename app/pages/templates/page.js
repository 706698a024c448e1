// The list of cases: its filter and search, and the address that names the open case.

const data = JSON.parse(document.getElementById("data").textContent);
const { rows, chunks } = data;
const signs = Object.fromEntries(data.signs);
const PAGE_ROWS = 100;

const badge = (status, label) =>
  make("span", { class: "badge", "data-status": status }, `${signs[status]} ${label}`);

async function panelsOf(row) {
  const [chunk, place] = row.at;
  const bytes = Uint8Array.from(atob(chunks[chunk]), (character) => character.charCodeAt(0));
  const plain = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(plain).json())[place];
}

function drawPanel(panel) {
  const title = panel.title && make("h3", {}, `${panel.title} `, badge(panel.status, panel.label));
  return make("div", { class: "panel" }, make("div", {}, title), drawStory(panel));
}

const linkTo = (row) => `#case=${encodeURIComponent(row.name)}`;

async function fill(element, row) {
  const legend = "Square: a decision. Round: an effect. ✓ as expected. ";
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

const filled = (row) => (row.filled ??= fill(row.element, row));

function drawRow(row) {
  if (!row.element) {
    const summary = make(
      "summary",
      {},
      badge(row.status, row.label),
      make("span", { class: "name" }, row.name),
      row.family && make("span", { class: "family" }, row.family),
      make("span", { class: "why" }, row.why[0]),
    );
    row.element = make("details", { class: "case" }, summary);
    row.element.addEventListener("toggle", () => filled(row));
    summary.addEventListener("click", () => {
      const closing = row.element.open;
      if (!closing || location.hash === linkTo(row)) history.replaceState(null, "", closing ? "#" : linkTo(row));
    });
  }
  return row.element;
}

function start() {
  const [list, filters, search, more, shown, missing] = ["cases", "filters", "search", "more", "shown", "missing"].map(
    (id) => document.getElementById(id),
  );
  const listed = rows.filter((row) => row.listed);
  let status = "";
  let limit = PAGE_ROWS;
  let linked = null;

  const plain = (text) => text.toLowerCase().replaceAll("_", " ");

  function refresh() {
    const words = plain(search.value).split(/\s+/).filter(Boolean);
    const matching = listed.filter((row) => {
      const guarantees = row.tests.map((at) => data.guarantees[at]);
      row.text ??= plain([row.name, row.label, row.family, ...guarantees, ...row.why].join(" "));
      return (!status || row.status === status) && words.every((word) => row.text.includes(word));
    });
    const visible = matching.slice(0, limit);
    more.hidden = visible.length >= matching.length;
    shown.textContent = `Showing ${visible.length} of ${matching.length}.`;
    if (linked && !visible.includes(linked)) visible.unshift(linked);
    list.replaceChildren(...visible.map(drawRow));
    for (const button of filters.children) {
      button.setAttribute("aria-pressed", button.value === status);
    }
    return matching;
  }

  function narrow(wanted) {
    [status, limit, linked, missing.hidden] = [wanted, PAGE_ROWS, null, true];
    refresh();
  }

  async function follow() {
    const name = new URLSearchParams(location.hash.slice(1)).get("case");
    linked = rows.find((row) => row.name === name) ?? null;
    missing.hidden = name === null || linked !== null;
    missing.textContent = missing.hidden ? "" : `No such case: ${name}`;
    refresh();
    if (!missing.hidden) missing.scrollIntoView({ block: "center" });
    if (!linked) return;
    const { element } = linked;
    element.open = true;
    await filled(linked);
    element.firstChild.focus({ preventScroll: true });
    element.scrollIntoView();
    const drawing = element.querySelector(".timeline, .axis")?.getBoundingClientRect();
    // A long setting must not push the drawing out of sight. A narrow screen has the gist instead.
    if (drawing && !element.querySelector(".gist")?.offsetHeight) {
      scrollBy(0, Math.max(0, Math.min(drawing.bottom + 16 - innerHeight, drawing.top)));
    }
  }

  for (const value of ["", ...Object.keys(signs)]) {
    const count = listed.filter((row) => !value || row.status === value).length;
    const name = value ? `${signs[value]} ${value}` : "All";
    const button = make("button", { type: "button", value }, `${name} ${count}`);
    button.addEventListener("click", () => narrow(value));
    if (count) filters.append(button);
  }
  search.addEventListener("input", () => narrow(status));
  more.addEventListener("click", () => {
    const firstNew = limit;
    limit += PAGE_ROWS;
    refresh()[firstNew].element.firstChild.focus();
  });
  window.addEventListener("hashchange", follow);
  // A link to the address that the page has already changes nothing by itself.
  document.addEventListener("click", ({ target }) => {
    if (target.closest("a")?.hash === location.hash && location.hash) follow();
  });
  follow();
  const [first] = listed;
  if (!location.hash && first && !["PASS", "out of scope"].includes(first.status)) first.element.open = true;
}

if (rows.length) start();
