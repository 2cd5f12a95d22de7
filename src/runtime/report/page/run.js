// The report of run or bench.

const STATUSES = ["fail", "observed", "pass", "skip"];

const OBSERVED_NOTE = "needs no action: a healthy node may hang, go wrong or complete in those cases.";

function runHeading(report) {
  const { fail, skip } = report.summary;
  const ran = report.results.length - skip;
  let [tone, title] = ["pass", `No failure in ${counted(ran, "case")}`];
  if (ran === 0) [tone, title] = ["warning", "Nothing ran"];
  if (fail > 0) [tone, title] = ["fail", `${fail} of ${counted(ran, "case")} failed`];
  if (report.partial) [tone, title] = [fail > 0 ? "fail" : "warning", `Partial run: ${title.toLowerCase()}`];
  else if (report.stopped_because) [tone, title] = ["fail", `Alarm: ${title.toLowerCase()}`];
  if (report.stack.backend === "sim") title += " on sim";
  return heading(tone, title, [report.stack.host, report.started, formatSeconds(report.seconds)].join(" · "));
}

function verdictSection(verdict) {
  const tone = { passed: "pass", failed: "fail", undecided: "warning" }[verdict.state];
  const parts = [["Found", verdict.findings], ["Covered", verdict.covered], ["Not covered", verdict.not_covered], ["Next", verdict.next]];
  const lists = parts.filter(([, sentences]) => sentences.length > 0).map(([title, sentences]) =>
    html("div", {}, html("b", {}, title), html("ul", {}, sentences.map((sentence) => html("li", {}, sentence)))));
  return [html("h2", { class: tone }, `Verdict: ${verdict.headline}`), lists.length > 0 && html("div", { class: "card padded verdict" }, lists)];
}

function facts(pairs) {
  return html("dl", {}, pairs.filter(([, value]) => value).map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

function describeGpus(gpus) {
  const models = groupBy(gpus, (gpu) => `${gpu.name} (${formatBytes(gpu.memory)})`);
  return [...models].map(([model, same]) => `${same.length} × ${model}`).join(", ");
}

function stackSection(report) {
  const { stack } = report;
  const variables = (map) => Object.keys(map).length > 0 &&
    html("code", {}, Object.entries(map).map(([name, value]) => `${name}=${value}`).join("\n"));
  const processes = [stack, ...report.other_stacks].map((each) =>
    [each.host, each.nccl_version, each.nccl_path, each.driver, describeGpus(each.gpus)]);
  return [html("h2", {}, "Stack"), html("div", { class: "card padded" },
    facts([
      ["Backend", stack.backend],
      ["NCCL", `${stack.nccl_version}  ${stack.nccl_path}`],
      ["Driver", stack.driver],
      ["CUDA", stack.cuda_driver && `driver ${stack.cuda_driver}, runtime ${stack.cuda_runtime}`],
      ["GPUs", describeGpus(stack.gpus)],
      ["Ranks", `${report.ranks} as ${report.layout}${report.shares_gpus ? ", sharing GPUs" : ""}`],
      ["Tool", report.tool_version],
      ["Environment", variables(report.environment)],
      ["Set by the tool", variables(report.settings_made)],
    ]),
    stack.topology.length > 1 && html("details", {}, html("summary", {}, "Topology"),
      table(["", ...stack.topology.map((_, i) => `GPU ${i}`)],
        stack.topology.map((row, i) => [`GPU ${i}`, ...row.trim().split(/\s+/)]))),
    report.pair_speeds.length > 0 && html("details", {}, html("summary", {}, "Speed of each GPU pair"),
      table(["GPUs", "Link", "Each way"],
        report.pair_speeds.map((pair) => [`${pair.first}, ${pair.second}`, pair.link, formatBandwidth(pair.bandwidth)]))),
    processes.length > 1 && html("details", {}, html("summary", {}, `${processes.length} processes`),
      table(["Host", "NCCL", "Path", "Driver", "GPUs"], processes)))];
}

function triageSection(triage) {
  return triage && [html("h2", { class: "fail" }, "A plain all-reduce failed"), html("div", { class: "card padded" },
    html("p", {}, triage.conclusion),
    table(["Retried with", "Outcome"], triage.attempts.map(({ change, outcome }) => [html("code", {}, change), outcome])))];
}

function describeRuns({ runs, outcome }) {
  const total = Object.values(runs).reduce((a, b) => a + b, 0);
  if (total <= 1) return outcome ?? "";
  const ends = Object.entries(runs).filter(([end, count]) => count > 0 && (end !== "completed" || count === total));
  return `${ends.map(([end, count]) => `${end} in ${count}`).join(", ")} of ${total} runs`;
}

function faultTable(faults) {
  return faults.length > 0 && table(["Who", "Where", "What"], faults.map(({ rank, host, phase, line, text, message, element }) => [
    (rank < 0 ? "worker" : `rank ${rank}`) + (host ? ` on ${host}` : ""),
    line ? [`line ${line} `, html("code", {}, text)] : phase,
    element ? `element ${element.index} is ${element.actual}, expected ${element.expected}; ${element.wrong} wrong` : message,
  ]));
}

function timingTable(timings) {
  return timings.length > 0 && table(["Timer", "Size", "Type", "Samples", "Time", "Algorithm", "Bus"], timings.map((timing) => [
    timing.name, formatBytes(timing.bytes), timing.type, timing.host_seconds.length, formatSeconds(timing.median_seconds),
    formatBandwidth(timing.algorithm_bandwidth), formatBandwidth(timing.bus_bandwidth),
  ]));
}

function resultBody(result) {
  const about = [`expected ${result.expect}`, counted(result.ranks, "rank"), result.layout, ...result.tags];
  return [
    html("p", { class: "dim" }, about.join(" · ")),
    result.reason.length > LONGEST_REMARK && html("p", {}, result.reason),
    result.intermittent && html("p", {}, html("b", {}, "Intermittent: "), "a rerun on a fresh worker did not fail."),
    result.hang && hangView(result),
    faultTable(result.faults),
    timingTable(result.timings),
    result.log && html("pre", {}, result.log),
  ];
}

function remarkOn(result) {
  const expected = result.status === "pass" && result.expect !== "ok" ? ", as expected" : "";
  const culprits = result.culprits?.length > 0 ? `; culprit: ${nameRanks(result.culprits)}` : "";
  return (result.reason || describeRuns(result) + expected) + culprits + (result.status === "observed" ? "; needs no action" : "");
}

function resultsSection(report) {
  const urgency = (result) => (result.status === "fail" ? 0 : result.hang ? 1 : 2);
  const items = [...report.results].sort((a, b) => urgency(a) - urgency(b)).map((result, i) => ({
    state: result.status,
    name: result.name,
    remark: remarkOn(result),
    figure: result.status === "skip" ? "" : formatSeconds(result.seconds),
    body: () => resultBody(result),
    open: i < 3 && urgency(result) < 2,
    words: [result.name, result.reason, result.explanation ?? ""].join(" "),
    outcome: result.outcome ? [result.outcome] : [],
    tag: result.tags,
  }));
  const note = report.summary.observed > 0 && html("p", { class: "dim" }, `OBSERVED ${OBSERVED_NOTE}`);
  return [html("h2", {}, "Results"), note, filteredList(items, STATUSES, ["outcome", "tag"])];
}

function runPage(report) {
  const sim = report.stack.backend === "sim";
  const points = report.results.flatMap((result) => result.timings.map((timing) => ({
    name: result.name, operation: timing.operation, series: seriesName(result.name, timing.name, timing),
    bytes: timing.bytes, seconds: timing.median_seconds, bus: timing.bus_bandwidth,
  })));
  const shares = STATUSES.filter((status) => report.summary[status] > 0).map((status) =>
    html("div", { class: status, style: `flex: ${report.summary[status]}`, title: `${report.summary[status]} ${status}` }));
  const results = resultsSection(report);
  const plots = plotSection(sim ? "Bandwidth of the simulation" : "Bandwidth", points);
  return [
    runHeading(report),
    html("div", { class: "shares" }, shares),
    backendBanner(report.stack.backend),
    report.partial && banner("warning", "Partial.", `Not every selected case ran: ${report.stopped_because}`),
    !report.partial && report.stopped_because && banner("warning", "Alarm:", report.stopped_because),
    verdictSection(report.verdict),
    triageSection(report.triage),
    stackSection(report),
    report.summary.fail > 0 ? [results, plots] : [plots, results],
  ];
}
