// The diagnosis of a real job, from analyze or watch.

function analyzePage(report) {
  const { culprits, evidence, coverage, verdict } = report;
  const tone = culprits.length > 0 ? "fail" : verdict === "no-fault" ? "pass" : "warning";
  const blame = culprits.length > 0 ? nameRanks(culprits) : "no culprit";
  return [
    heading(tone, `${verdict}: ${blame}`, `${counted(coverage.calls, "call")} in ${counted(coverage.files, "file")}`),
    html("div", { class: "card padded" }, diagnosisView(report)),
    pathsView(report),
    recentCallsView(report),
    stacksView(report),
    evidence.length > 0 && [html("h2", {}, "Evidence"), html("div", { class: "card padded" },
      table(["Rank", "Process", "Call", "Place"], evidence.map(({ rank, process, call, place, last }) =>
        [rank, process, html("code", {}, last ? `last call: ${call}` : call), place])))],
    html("h2", {}, "Coverage"),
    html("div", { class: "card padded" },
      facts([
        ["Seen", coverage.ranks_seen.length > 0 && nameRanks(coverage.ranks_seen)],
        ["Missing", coverage.ranks_missing.length > 0 && nameRanks(coverage.ranks_missing)],
        ["Next time", report.advice],
      ]),
      [...coverage.notes, ...coverage.skipped.map((file) => `Skipped ${file}`)].map((note) => html("p", {}, note))),
  ];
}
