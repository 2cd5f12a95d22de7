// Bandwidth or time against size: a plot for each operation, a line for each series of timers.

const PLOT = { width: 360, height: 200, left: 68, right: 26, top: 10, bottom: 24, colours: 8 };
const METRICS = new Map([
  ["bus bandwidth", { of: (point) => point.bus, format: formatBandwidth }],
  ["algorithm bandwidth", { of: (point) => point.bytes / point.seconds, format: formatBandwidth }],
  ["time", { of: (point) => point.seconds, format: formatSeconds, logarithmic: true }],
]);

/** What tells the timers of one sweep from those of another: their names, less any sizes. */
function seriesName(caseName, timer, { type, reduction }) {
  const bare = (text) => text.replace(/(?<![a-z\d])\d+(\.\d+)?\s?([kmg]i?b?|b)?(?![a-z\d])/gi, "")
    .replace(/\w+=(?=[,\]]),?/g, "").replace(/,?\]/, "]").replace("[]", "").replace(/^[\s_-]+|[\s_-]+$/g, "");
  const add = (name, word) => (name.includes(word) ? name : `${name} ${word}`);
  return [bare(timer), type, reduction].reduce(add, bare(caseName));
}

function linearAxis(values) {
  const most = values.reduce((a, b) => Math.max(a, b), 0) || 1;
  const magnitude = 10 ** Math.floor(Math.log10(most / 4));
  const step = magnitude * [1, 2, 5, 10].find((multiple) => multiple * magnitude * 5 >= most);
  const steps = Math.ceil(most / step);
  return { ticks: Array.from({ length: steps + 1 }, (_, i) => i * step), place: (value) => value / (steps * step) };
}

function logarithmicAxis(values, base) {
  const log = (value) => Math.log2(value) / Math.log2(base);
  let low = Math.floor(log(values.reduce((a, b) => Math.min(a, b))));
  let high = Math.ceil(log(values.reduce((a, b) => Math.max(a, b))));
  if (low === high) [low, high] = [low - 1, high + 1];
  const stride = Math.ceil((high - low) / 5);
  const ticks = [];
  for (let power = high; power >= low; power -= stride) ticks.push(base ** power);
  return { ticks, place: (value) => (log(value) - low) / (high - low) };
}

function drawSeries(points, colour, x, y, metric) {
  return [...groupBy(points, (point) => point.side ?? "")].map(([side, line]) => {
    line.sort((a, b) => a.bytes - b.bytes);
    return svg("g", { class: side, style: colour },
      svg("polyline", { points: line.map((point) => `${x(point.bytes)},${y(metric.of(point))}`).join(" ") }),
      line.map((point) => svg("circle", { cx: x(point.bytes), cy: y(metric.of(point)), r: 3 },
        svg("title", {}, `${side} ${point.series}, ${formatBytes(point.bytes)}: ${metric.format(metric.of(point))}`))));
  });
}

function plot(title, series, metric) {
  const points = series.flatMap(([, line]) => line);
  const sizes = logarithmicAxis(points.map((point) => point.bytes), 2);
  const values = metric.logarithmic ? logarithmicAxis(points.map(metric.of), 10) : linearAxis(points.map(metric.of));
  const { width, height, left, right, top, bottom } = PLOT;
  const x = (bytes) => left + sizes.place(bytes) * (width - left - right);
  const y = (value) => height - bottom - values.place(value) * (height - top - bottom);
  const colour = (i) => `--tone: var(--series${i})`;
  return html("div", { class: "card padded" }, html("h3", {}, title),
    svg("svg", { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
      values.ticks.map((tick) => [
        svg("line", { class: "grid", x1: left, x2: width - right, y1: y(tick), y2: y(tick) }),
        svg("text", { class: "dim", x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, metric.format(tick))]),
      sizes.ticks.map((tick) =>
        svg("text", { class: "dim", x: x(tick), y: height - 6, "text-anchor": "middle" }, formatBytes(tick))),
      series.map(([, line], i) => drawSeries(line, colour(i), x, y, metric))),
    series.map(([name], i) => html("span", { class: "key dim", style: colour(i) }, name)));
}

/** A point has its case's `name`, `operation`, `series`, `bytes`, `seconds` and `bus`; in a comparison also `side`. */
function plotSection(title, allPoints) {
  const points = allPoints.filter((point) => point.bytes > 0 && point.seconds > 0);
  if (points.length === 0) return null;
  // A timer of several operations joins the one that its case sets it against.
  const rival = new Map(points.filter((point) => point.operation).map((point) => [point.name, point.operation]));
  const titleOf = (point) => point.operation || rival.get(point.name) || "several operations";
  const plots = [...groupBy(points, titleOf)].flatMap(([operation, own]) => {
    const series = [...groupBy(own, (point) => point.series)];
    return Array.from({ length: Math.ceil(series.length / PLOT.colours) },
      (_, i) => [operation, series.slice(i * PLOT.colours, (i + 1) * PLOT.colours)]);
  });
  const holder = html("div");
  const menu = select("metric", "What to plot", [...METRICS.keys()], draw);
  function draw() {
    const render = ([operation, series]) => plot(operation, series, METRICS.get(menu.value));
    holder.replaceChildren(paged(html("div", { class: "plots" }), plots, render, 12));
  }
  draw();
  return [html("h2", {}, title), html("div", { class: "controls" }, menu), holder];
}
