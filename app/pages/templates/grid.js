// Each grid is one Tab stop, and the arrow keys move within it.

const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

for (const grid of document.querySelectorAll(".grid")) {
  let current = grid.querySelector("a");
  if (current) current.tabIndex = 0;
  // Firefox would make the scrolling frame a Tab stop of its own.
  grid.parentElement.tabIndex = -1;
  // The second line of headings stays below the first, however that wraps.
  grid.style.setProperty("--above", `${grid.tHead.rows[0].offsetHeight}px`);
  grid.addEventListener("focusin", ({ target }) => {
    current.tabIndex = -1;
    current = target;
    current.tabIndex = 0;
  });
  grid.addEventListener("keydown", (event) => {
    if (!MOVES[event.key]) return;
    event.preventDefault();
    const [down, right] = MOVES[event.key];
    let cell = current.parentElement;
    do {
      cell = grid.tBodies[0].rows[cell.parentElement.sectionRowIndex + down]?.cells[cell.cellIndex + right];
    } while (cell && !cell.querySelector("a"));
    cell?.querySelector("a").focus();
  });
}
