// Builders and formatters. A report's text only ever becomes text nodes and attribute values, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child);
  }
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

function cut(text, length) {
  return text.length > length ? text.slice(0, length - 1) + "…" : text;
}

function rounded(value) {
  return String(Number(value.toPrecision(3)));
}

function formatSeconds(seconds) {
  if (seconds === 0 || seconds >= 1) return `${rounded(seconds)} s`;
  return seconds >= 1e-3 ? `${rounded(seconds * 1e3)} ms` : `${rounded(seconds * 1e6)} µs`;
}

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

function formatBandwidth(bytesPerSecond) {
  if (bytesPerSecond === 0) return "0";
  return bytesPerSecond >= 1e8 ? `${rounded(bytesPerSecond / 1e9)} GB/s` : `${rounded(bytesPerSecond / 1e6)} MB/s`;
}

function nameRanks(ranks, mostRuns = 6) {
  const runs = [];
  for (const rank of [...ranks].sort((a, b) => a - b)) {
    if (runs.at(-1)?.[1] === rank - 1) runs.at(-1)[1] = rank;
    else runs.push([rank, rank]);
  }
  const shown = runs.slice(0, mostRuns).map(([first, last]) => (first === last ? first : `${first}..${last}`));
  return `rank${ranks.length === 1 ? "" : "s"} ${shown.join(",")}${runs.length > mostRuns ? ",…" : ""}`;
}

function banner(tone, title, text) {
  return html("div", { class: `banner ${tone}` }, html("b", {}, title), " ", text);
}

function backendBanner(backend) {
  const vendor = { rccl: "AMD", hccl: "Ascend" }[backend];
  if (vendor) return banner("warning", `The ${backend} backend is`, `experimental: not yet run on ${vendor} hardware.`);
  if (backend !== "sim") return false;
  return banner("sim", "Simulated.", "The sim backend runs on the CPU. Nothing here says anything about a driver, a GPU or NCCL.");
}

function heading(tone, title, subtitle) {
  document.title = `${title} · nccl-scenarios`;
  return html("header", {}, html("p", { class: "dim" }, `nccl-scenarios · ${subtitle}`), html("h1", { class: tone }, title));
}

/** Appends the items to `parent` a page at a time, so that thousands of them cost nothing until asked for. */
function paged(parent, items, render, pageSize = 200) {
  let shown = 0;
  const more = html("button", { class: "more", onclick: () => showPage() });
  function showPage() {
    parent.append(...items.slice(shown, shown + pageSize).map(render));
    shown += pageSize;
    more.textContent = `Show more (${items.length - shown} left)`;
    more.hidden = shown >= items.length;
  }
  showPage();
  return html("div", {}, html("div", { class: "scroll" }, parent), html("p", {}, more));
}

function table(titles, rows) {
  const head = html("table", {}, html("tr", {}, titles.map((title) => html("th", {}, title))));
  return paged(head, rows, (row) => html("tr", {}, row.map((cell) => html("td", {}, cell))));
}

function select(id, label, choices, onchange) {
  return html("select", { id, "aria-label": label, onchange }, choices.map((choice) => html("option", {}, choice)));
}
