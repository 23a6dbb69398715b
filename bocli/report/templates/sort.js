const words = new Intl.Collator(undefined, {numeric: true});

// Numbers sort by their full value, and empty cells come last either way.
function compare(a, b, direction) {
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
  if (a.dataset.n && b.dataset.n) return direction * (a.dataset.n - b.dataset.n);
  return direction * words.compare(a.textContent, b.textContent);
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const direction = heading.ariaSort === "ascending" ? -1 : 1;
    const body = heading.closest("table").tBodies[0], column = heading.cellIndex;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
    body.replaceChildren(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column], direction)));
  });
}
