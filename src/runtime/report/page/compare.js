// What compare found: between two reports, or between a baseline and a fleet.

function describeReport({ file, host, started }) {
  return `${file} (${host}, ${started})`;
}

function findings(comparison) {
  const section = (tone, title, content) => [html("h2", { class: tone }, title), html("div", { class: "card padded" }, content)];
  const stack = comparison.stack_changes.map((change) => [change.what, change.old ?? "(unset)", change.new ?? "(unset)"]);
  const kinds = [...groupBy(comparison.changes, (change) => change.kind).values()];
  return [
    comparison.warnings.map((warning) => banner("warning", "Warning:", warning)),
    section("", "Stack", stack.length > 0 ? table(["", "Old", "New"], stack) : "No change."),
    kinds.map((changes) => section(
      changes[0].regression ? "fail" : "",
      `${changes[0].title} (${changes.length})${changes[0].regression ? " · regression" : ""}`,
      table(["Case", "Change"], changes.map(({ name, timing, detail }) => [html("code", {}, `${name} ${timing ?? ""}`), detail])))),
    comparison.notes.map((note) => banner("skip", "Note:", note)),
  ];
}

function comparePage(comparison) {
  const points = comparison.timings.flatMap((timing) => ["old", "new"].map((side) => ({
    side, name: timing.name, operation: timing.operation, series: seriesName(timing.name, timing.timing, timing),
    bytes: timing.bytes, seconds: timing[`${side}_seconds`], bus: timing[`${side}_bus_bandwidth`],
  })));
  return [
    heading(comparison.regressions > 0 ? "fail" : "pass", comparison.conclusion,
      `${describeReport(comparison.old)} → ${describeReport(comparison.new)}`),
    comparison.backend === "sim" && simBanner(),
    findings(comparison),
    plotSection("Bandwidth, old (dashed) and new", points),
  ];
}

function fleetPage(fleet) {
  const items = fleet.nodes.map((node) => ({
    state: node.state,
    name: node.host || node.file,
    remark: node.summary,
    figure: "",
    body: () => [html("p", { class: "dim" }, describeReport(node)), node.state === "refused" ? node.summary : findings(node)],
    words: [node.host, node.file, node.summary, ...node.changes.map((change) => change.name)].join(" "),
  }));
  const has = (state) => fleet.nodes.some((node) => node.state === state);
  return [
    heading(has("regressed") ? "fail" : has("refused") ? "warning" : "pass", fleet.conclusion,
      `baseline ${describeReport(fleet.baseline)}`),
    fleet.backend === "sim" && simBanner(),
    html("h2", {}, "Nodes"),
    filteredList(items, ["regressed", "refused", "differs", "same"]),
  ];
}
