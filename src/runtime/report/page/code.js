// The job's own code: where the ranks' paths parted, their recent calls, and their stacks.

function siteName(site, call = "") {
  const place = site?.place.split("/").at(-1);
  return [site?.action || call, place].filter(Boolean).join(" at ") || site?.frames[0].function;
}

function sourceLine(report, place) {
  return Object.hasOwn(report.sources, place) && html("pre", {}, report.sources[place]);
}

function pathsView(report) {
  if (!report.paths) return null;
  const { named, peers, rows } = report.paths;
  const parted = rows.find((row) => row.part === "apart");
  const label = (row) => (row.part === "now" ? "now" : `${row === parted ? "parted, " : ""}${row.times} ×`);
  const side = ({ text, site }, row) =>
    html("td", {}, html("code", {}, text || "no call"), row.part !== "together" && sourceLine(report, report.sites[site]?.place));
  const isSame = (row) => row.part === "together" && row.peers.text === row.named.text;
  return [
    html("h2", {}, "Where the paths parted"),
    html("div", { class: "card padded scroll" }, html("table", { class: "paths" },
      html("tr", {}, html("th"), html("th", {}, nameRanks(peers)), html("th", {}, nameRanks(named))),
      rows.map((row) => html("tr", { class: row.part }, html("td", { class: "dim" }, label(row)), side(row.peers, row),
        isSame(row) ? html("td", { class: "dim" }, "the same") : side(row.named, row))))),
  ];
}

const RECENT = { left: 70, work: 860, width: 1100, row: 26, top: 22, colours: 8 };

/** A stall lasts far longer than the calls before it, so it gets a fixed share of the width. */
function recentCallsView(report) {
  const ranks = report.recent_calls ?? [];
  if (ranks.length === 0) return null;
  const calls = ranks.flatMap((rank) => rank.calls);
  const first = Math.max(...calls.map((call) => call.made_seconds_ago));
  const last = Math.min(...calls.map((call) => call.ended_seconds_ago ?? call.made_seconds_ago));
  const xOf = (ago) => RECENT.left + (RECENT.work - RECENT.left) * (first - ago) / Math.max(first - last, 1e-6);
  const nameOf = (call) => siteName(report.sites[call.site], call.call) ?? call.call;
  const names = [...new Set(calls.map(nameOf))];
  const tone = (name) => `--tone: var(--series${names.indexOf(name) % RECENT.colours})`;
  const named = new Set([...report.culprits, ...report.suspects]);
  const height = RECENT.top + ranks.length * RECENT.row;

  function drawRank({ rank, calls: own }, index) {
    const y = RECENT.top + index * RECENT.row;
    // Of the calls that wait in a stream's queue, only the oldest is drawn to the present.
    const stuck = own.find((call) => call.ended_seconds_ago === null);
    const drawCall = (call, number) => {
      const endBefore = own[number - 1]?.ended_seconds_ago ?? Infinity;
      const x = xOf(Math.min(call.made_seconds_ago, endBefore >= call.ended_seconds_ago ? endBefore : Infinity));
      const end = call === stuck ? RECENT.width : call.ended_seconds_ago === null ? x : xOf(call.ended_seconds_ago);
      const state = call.ended_seconds_ago === null ? "has not ended" : "ended";
      return svg("rect", { class: state === "ended" ? "call" : "call unfinished", style: tone(nameOf(call)),
                           x, y: y + 4, width: Math.max(end - x, 4), height: RECENT.row - 8 },
        svg("title", {}, `${nameOf(call)}: ${call.call}, made ${formatSeconds(call.made_seconds_ago)} ago, ${state}`));
    };
    return [
      svg("line", { class: "grid", x1: RECENT.left, x2: RECENT.width, y1: y + RECENT.row / 2, y2: y + RECENT.row / 2 }),
      svg("text", { class: named.has(rank) ? "named" : "", y: y + 17 }, `rank ${rank}`),
      own.map(drawCall),
    ];
  }

  return [
    html("h2", {}, "Recent NCCL calls"),
    html("div", { class: "card padded" },
      html("div", { class: "scroll" },
        svg("svg", { class: "recent", viewBox: `0 0 ${RECENT.width + 4} ${height}`, role: "img", "aria-label": "Each rank's recent calls" },
          svg("rect", { class: "wait", x: RECENT.work, width: RECENT.width - RECENT.work, height }),
          svg("text", { class: "dim", x: RECENT.left, y: 14 }, `${formatSeconds(first - last)} of calls`),
          svg("text", { class: "dim", x: RECENT.work + 8, y: 14 }, `then ${formatSeconds(last)} with none`),
          ranks.map(drawRank))),
      html("p", {}, names.map((name) => html("span", { class: "key", style: tone(name) }, name))),
      html("p", { class: "dim legend" }, "A bar starts when a call is made, or when the one before it ends. It stops when the GPU has ended it. One with a red edge has not ended.")),
  ];
}

function framesView(report, site) {
  return html("ol", { class: "frames" }, site.frames.map((frame) =>
    html("li", { class: frame.user ? "user" : "dim" }, [frame.place, frame.function].filter(Boolean).join(" in "),
      sourceLine(report, frame.place))));
}

function stacksView(report) {
  const stacks = (report.stacks ?? []).filter((stack) => stack.site !== null);
  if (stacks.length === 0) return null;
  const owners = { rank: "", "last-call": "last recorded on ", thread: "another thread of ", child: "a child of " };
  const view = (stack) => {
    const site = report.sites[stack.site];
    return html("details", { class: "row stack", ...(stack === stacks[0] && { open: "" }) },
      html("summary", {}, html("b", {}, owners[stack.role] + nameRanks(stack.ranks)), html("code", {}, siteName(site))),
      html("div", { class: "body" }, framesView(report, site),
        stack.raised_at !== null &&
          [html("p", {}, `The ${stack.exception} that it handles was raised at:`), framesView(report, report.sites[stack.raised_at])]));
  };
  return [html("h2", {}, "Stacks, innermost call first"), paged(html("div", { class: "card" }), stacks, view, 40)];
}
