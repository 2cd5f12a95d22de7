// The scripts are joined in the order of their names, so this runs last. If it fails, the plain summary stays.

const data = JSON.parse(document.getElementById("data").textContent);
const render = { run: runPage, compare: comparePage, fleet: fleetPage, libraries: librariesPage, analyze: analyzePage }[data.kind];
document.getElementById("page").replaceChildren(html("div", {}, render(data)));
