// A filtered list of rows that open: the results of a run, or the nodes of a fleet.

const LONGEST_REMARK = 200;

function openingRow({ state, name, remark, figure, body, open }) {
  const row = html("details", { class: "row" }, html("summary", {},
    html("span", { class: `badge ${state}` }, state),
    html("span", { class: "name" }, name),
    html("span", { class: "dim" }, cut(remark, LONGEST_REMARK)),
    html("span", { class: "dim" }, figure)));
  row.reveal = () => {
    if (row.children.length === 1) row.append(html("div", { class: "body" }, body()));
    row.open = true;
  };
  row.addEventListener("toggle", () => row.open && row.reveal());
  if (open) row.reveal();
  return row;
}

/** `items` are for openingRow, plus `words` to search and, for each name in `facets`, a list of values. */
function filteredList(items, states, facets = []) {
  const buttons = states.map((state) => html("button", { class: state, "aria-pressed": false, onclick: press },
    `${items.filter((item) => item.state === state).length} ${state}`));
  const menus = facets.map((facet) => {
    const values = [...new Set(items.flatMap((item) => item[facet]))].sort();
    return select(facet, facet, [`any ${facet}`, ...values], update);
  });
  const search = html("input", { id: "search", type: "search", placeholder: "Search", "aria-label": "Search", oninput: update });
  const list = html("div", { id: "list" });
  const count = html("p", { id: "count", class: "dim", role: "status" });

  function press({ target }) {
    target.setAttribute("aria-pressed", target.getAttribute("aria-pressed") !== "true");
    update();
  }

  function update() {
    const wanted = states.filter((_, i) => buttons[i].getAttribute("aria-pressed") === "true");
    const words = search.value.toLowerCase().split(/\s+/);
    const shown = items.filter((item) =>
      (wanted.length === 0 || wanted.includes(item.state)) &&
      menus.every((menu, i) => menu.selectedIndex === 0 || item[facets[i]].includes(menu.selectedOptions[0].textContent)) &&
      words.every((word) => item.words.toLowerCase().includes(word)));
    count.textContent = `${shown.length} of ${items.length} match`;
    list.replaceChildren(shown.length === 0 ? "" : paged(html("div", { class: "card" }), shown, openingRow));
  }

  function openOrClose() {
    const rows = [...list.querySelectorAll(".row")];
    const closing = rows.every((row) => row.open);
    for (const row of rows) {
      if (closing) row.open = false;
      else row.reveal();
    }
  }

  update();
  const opener = html("button", { id: "open-all", onclick: openOrClose }, "Open or close all");
  return [html("div", { class: "controls" }, buttons, menus, search, opener), count, list];
}
