// The list of cases: its filter and search, and the address that names the open case.

const data = JSON.parse(document.getElementById("data").textContent);
const { rows, chunks } = data;
const signs = Object.fromEntries(data.signs);
const PAGE_ROWS = 100;

const badge = (status, label) =>
  make("span", { class: "badge", "data-status": status }, `${signs[status]} ${label}`);

function unpack(chunk) {
  const bytes = Uint8Array.from(atob(chunk), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

const panelsOf = async ({ at: [chunk, place] }) => (await unpack(chunks[chunk]))[place];

const plain = (text) => text.toLowerCase().replaceAll("_", " ").replaceAll("`", "").replaceAll("’", "'");

// The members that only say how to draw something are not searched.
const wordsIn = (value) =>
  typeof value === "string"
    ? [value]
    : Object.entries(value ?? {}).flatMap(([name, it]) => (["status", "role"].includes(name) ? [] : wordsIn(it)));

// Gives each row all the text that it holds, open or closed. Only the first search pays for this.
async function index() {
  for (const [chunk, packed] of chunks.entries()) {
    const panels = await unpack(packed);
    for (const row of rows.filter(({ at }) => at[0] === chunk)) {
      const guarantees = row.tests.map((at) => data.guarantees[at]);
      const texts = [row.name, row.label, row.family, ...guarantees, ...row.why, ...wordsIn(panels[row.at[1]])];
      row.text = plain([...new Set(texts)].join("\n"));
    }
  }
}

// Rows that hold the words as a phrase. Failing that, those that hold each word somewhere.
function found(among, query) {
  const words = plain(query).split(/\s+/).filter(Boolean);
  if (!words.length) return among;
  const phrase = among.filter((row) => row.text.includes(words.join(" ")));
  return phrase.length ? phrase : among.filter((row) => words.every((word) => row.text.includes(word)));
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
  aim(element);
}

// A timeline that is wider than its place shows where something went wrong, and starts at a column's edge.
function aim(element) {
  const scrolls = [...element.querySelectorAll(".scroll")];
  const shifts = scrolls.map((scroll) => {
    [scroll.scrollLeft, scroll.firstChild.style.paddingRight] = [0, ""];
    const worst = scroll.querySelector('[data-status="violation"]') ?? scroll.querySelector(".notable");
    const hidden = worst ? worst.getBoundingClientRect().right - scroll.getBoundingClientRect().right : 0;
    const [, ...edges] = [...scroll.querySelectorAll("thead th")].map((it) => it.getBoundingClientRect().left);
    const shift = edges.map((edge) => edge - edges[0]).find((it) => it >= hidden) ?? hidden;
    return Math.max(shift, 0);
  });
  const shift = Math.max(...shifts);
  for (const scroll of scrolls) {
    const table = scroll.firstChild;
    // Without room after the last column, the browser would stop short of that edge.
    if (shift) table.style.paddingRight = `${Math.max(0, shift + scroll.clientWidth - scroll.scrollWidth)}px`;
    scroll.scrollLeft = shift;
  }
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
      make("span", { class: "why" }, prose(row.why[0])),
    );
    row.element = make("details", { class: "case" }, summary);
    row.element.addEventListener("toggle", () => filled(row).then(() => aim(row.element)));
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
  const chips = [...document.querySelectorAll("#families button")];
  let status = "";
  let family = "";
  let query = "";
  let indexed = null;
  let limit = PAGE_ROWS;
  let linked = null;

  // By address, the link by which the reader left it. Going back puts the focus there again.
  const exits = new Map();
  let clicked = false;

  function refresh() {
    const matching = found(listed, query).filter(
      (row) => (!status || row.status === status) && (!family || row.family === family),
    );
    const visible = matching.slice(0, limit);
    more.hidden = visible.length >= matching.length;
    const total = more.hidden || matching.length === listed.length ? listed.length : `${matching.length} that match`;
    shown.textContent = matching.length ? `Showing ${visible.length} of ${total}.` : "No case matches.";
    if (linked && !visible.includes(linked)) visible.unshift(linked);
    // Rows that stay are not moved, so they keep their focus and how far they are scrolled.
    const wanted = new Set(visible.map(drawRow));
    for (const element of [...list.children]) if (!wanted.has(element)) element.remove();
    [...wanted].forEach((element, at) => {
      if (list.children[at] === element) return;
      list.insertBefore(element, list.children[at] ?? null);
      if (element.open) aim(element);
    });
    for (const chip of chips) chip.setAttribute("aria-pressed", chip.value === family);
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
    const exit = !clicked && exits.get(location.hash);
    clicked = false;
    if (exit && exit.isConnected) return exit.focus();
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
  for (const chip of chips) {
    chip.addEventListener("click", () => {
      family = chip.value === family ? "" : chip.value;
      narrow(status);
      filters.scrollIntoView({ block: "nearest" });
    });
  }
  search.addEventListener("input", async () => {
    list.ariaBusy = true;
    await (indexed ??= index());
    query = search.value;
    narrow(status);
    list.ariaBusy = false;
  });
  more.addEventListener("click", () => {
    const firstNew = limit;
    limit += PAGE_ROWS;
    refresh()[firstNew].element.firstChild.focus();
  });
  window.addEventListener("hashchange", follow);
  // A link to the address that the page has already changes nothing by itself.
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("a[href]");
    if (!link) return;
    clicked = true;
    if (link.hash === location.hash) follow();
    else exits.set(location.hash, link);
  });
  follow();
  const [first] = listed;
  if (!location.hash && first && !["PASS", "out of scope"].includes(first.status)) first.element.open = true;
}

if (rows.length) start();
