// What compare found: between two reports, in a fleet, or along a series of libraries.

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

function comparedPoints(comparison) {
  return comparison.timings.flatMap((timing) => ["old", "new"].map((side) => ({
    side, name: timing.name, operation: timing.operation, series: seriesName(timing.name, timing.timing, timing),
    bytes: timing.bytes, seconds: timing[`${side}_seconds`], bus: timing[`${side}_bus_bandwidth`],
  })));
}

function comparePage(comparison) {
  return [
    heading(comparison.regressions > 0 ? "fail" : "pass", comparison.conclusion,
      `${describeReport(comparison.old)} → ${describeReport(comparison.new)}`),
    backendBanner(comparison.backend),
    findings(comparison),
    plotSection("Bandwidth, old (dashed) and new", comparedPoints(comparison)),
  ];
}

function nodeBody(node) {
  const compared = node.cases > 0 || node.changes.length > 0;
  return [node.file && html("p", { class: "dim" }, describeReport(node)), compared ? findings(node) : node.summary];
}

function fleetPage(fleet) {
  const reportsOf = groupBy(fleet.nodes, (node) => node.host);
  const items = fleet.nodes.map((node) => ({
    state: node.state,
    name: reportsOf.get(node.host).length === 1 ? node.host || node.file : `${node.host} ${node.file}`,
    remark: node.summary,
    figure: "",
    body: () => nodeBody(node),
    words: [node.host, node.file, node.summary, ...node.changes.map((change) => change.name)].join(" "),
  }));
  const has = (state) => fleet.nodes.some((node) => node.state === state);
  const wrong = ["failed", "regressed", "missing"];
  return [
    heading(wrong.some(has) ? "fail" : has("undecided") || has("refused") ? "warning" : "pass", fleet.conclusion,
      fleet.baseline ? `baseline ${describeReport(fleet.baseline)}` : "no baseline: the nodes are compared with each other"),
    backendBanner(fleet.backend),
    fleet.notes.map((note) => banner("skip", "Note:", note)),
    fleet.left_out.length > 0 && html("details", {}, html("summary", {}, `${counted(fleet.left_out.length, "file")} left out`),
      table(["File"], fleet.left_out.map((file) => [file]))),
    html("h2", {}, "Nodes"),
    filteredList(items, [...wrong, "undecided", "refused", "differs", "same"]),
  ];
}

function librariesPage(series) {
  const stepName = ({ comparison }) => `${comparison.old.file} → ${comparison.new.file}`;
  const libraries = series.reports.map(({ stack, summary, stopped_because }) =>
    [stack.nccl_version, stack.nccl_path, summary.pass, summary.fail, summary.skip, stopped_because]);
  const changes = series.steps.flatMap((step) => step.comparison.changes.map((change) => ({ step, ...change })))
    .sort((a, b) => b.regression - a.regression || a.name.localeCompare(b.name))
    .map(({ step, name, timing, kind, regression, detail }) =>
      [html("code", {}, `${name} ${timing ?? ""}`), stepName(step), html("span", { class: `badge ${regression ? "fail" : "skip"}` }, kind), detail]);
  return [
    heading(series.found_fault ? "fail" : "pass", series.conclusion, `${series.reports[0].stack.host} · ${series.reports[0].started}`),
    backendBanner(series.backend),
    html("h2", {}, "Libraries"),
    html("div", { class: "card padded" }, table(["NCCL", "Path", "Passed", "Failed", "Skipped", "Stopped because"], libraries)),
    html("h2", {}, "Where each case changed"),
    html("div", { class: "card padded" }, changes.length > 0 ? table(["Case", "Where", "Kind", "Change"], changes) : "No case changed."),
    series.steps.map((step) => [
      step.comparison.notes.map((note) => banner("skip", `${stepName(step)}:`, note)),
      plotSection(`Bandwidth, ${step.comparison.old.file} (dashed) and ${step.comparison.new.file}`, comparedPoints(step.comparison)),
    ]),
  ];
}
