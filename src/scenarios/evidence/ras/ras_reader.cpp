#include "scenarios/evidence/limits.hpp"
#include "scenarios/evidence/ras/ras.hpp"
#include "scenarios/support/input_error.hpp"

namespace scn::evidence {
namespace {

std::string name_process(std::int64_t gpu, std::int64_t pid, std::string_view host) {
  return strformat("GPU {} of process {} on {}", gpu, pid, host.substr(0, 64));
}

}  // namespace

RasReport read_ras_json(const std::string& name, const PlainData& data) {
  const PlainData::Value comms = data.at(data.root(), "communicators");
  if (comms.kind != PlainData::Value::Kind::list)
    throw InputError("not a RAS report: it needs a list of 'communicators'");
  RasReport report{.place = name};
  const auto number = [&](PlainData::Value dict, std::string_view key) {
    return data.integer(data.at(dict, key));
  };
  for (const PlainData::Value entry : data.items(comms)) {
    RasReport::Comm& comm = report.comms.emplace_back(RasReport::Comm{.size = number(entry, "size")});
    const bool numbers_job = comm.size > report.gpus;
    if (numbers_job) report.rank_of.clear();
    report.gpus = std::max(report.gpus, comm.size);
    for (const bool missing : {false, true}) {
      for (const PlainData::Value rank : data.items(data.at(entry, missing ? "missing_ranks" : "ranks"))) {
        if (number(rank, "rank") < 0 || number(rank, "rank") >= limits::kRanks)
          throw InputError(
              strformat("a RAS report with a rank outside the limits of 0 to {}", limits::kRanks - 1));
        const RasReport::Member member{
            static_cast<int>(number(rank, "rank")),
            name_process(number(rank, "cuda_dev"), number(rank, "pid"), data.text(data.at(rank, "host")))};
        if (numbers_job) report.rank_of[member.process] = member.rank;
        if (missing) comm.missing.push_back(member);
        // Code 7 says that a non-blocking call is in progress.
        if (const std::int64_t error = number(data.at(rank, "status"), "async_error");
            error != 0 && error != 7)
          comm.failed.push_back(member);
        const auto counts = data.items(data.at(rank, "collective_counts"));
        for (std::size_t at = 0; at + 1 < counts.size(); at += 2) {
          RasReport::Tally& tally = comm.counts[excerpt(data.text(counts[at]))][data.integer(counts[at + 1])];
          ++tally.ranks;
          tally.listed.push_back(member);
        }
      }
    }
  }
  return report;
}

bool RasReader::take(const TextLine& line) {
  static const Pattern totals(R"((?:^|\s)\d+ +\S+ +\S+ +\d+ +(\d+)\s*$)");
  static const Pattern row(R"((\d+) +\d+ +\d+ +\S+ +(\d+) +\d+ +[A-Z]+ +[A-Z]+\s*$)");
  static const Pattern block(R"(#(\d+)-\d+ \([0-9a-f]+\) ([A-Z]+))");
  if (trim(line.text).ends_with("Job summary")) {
    last_ = RasReport{.place = line.place()};
    file_ = line.file;
    sizes_.clear();
    return true;
  }
  if (!last_ || file_.empty() || line.file != file_) return false;
  RasReport& report = *last_;
  if (const Match sum = report.gpus == 0 ? totals.search(line.text) : Match()) {
    report.gpus = sum.number(1);
  } else if (const Match group = report.comms.empty() ? row.search(line.text) : Match()) {
    sizes_[group.number(1)] = group.number(2);
  } else if (const Match heading = block.search(line.text)) {
    if (report.comms.size() == limits::kEvidenceComms)
      throw InputError(strformat("over the limit of {} communicators", limits::kEvidenceComms));
    report.comms.push_back({.size = sizes_[heading.number(1)]});
    heading_ = heading[2];
    count_ = -1;
    operation_.clear();
  } else if (!report.comms.empty()) {
    take_detail(line.text, report);
  }
  return true;
}

void RasReader::take_detail(std::string_view text, RasReport& report) {
  static const Pattern subject(R"(Communicator ranks have different (?:(\w{1,40}) operation counts)?)");
  static const Pattern launched(
      R"((?:(\d+) ranks have|Rank \d+ has) (?:launched up to operation (\d+)|not launched any))");
  static const Pattern listed(R"(Rank (\d+) .*?-- (?:GPU (\d+).*? managed by process (\d+) on node (\S+))?)");
  RasReport::Comm& comm = report.comms.back();
  if (const Match found = subject.search(text)) operation_ = found[1];
  if (const Match tally = launched.search(text)) {
    count_ = std::max<std::int64_t>(tally.number(2), 0);
    comm.counts[operation_][count_].ranks = std::max(tally.rank(1), 1);
  }
  const Match found = listed.search(text);
  if (!found || found.rank(1) < 0) return;
  const RasReport::Member member{
      found.rank(1), found[4].empty() ? strformat("rank {} of a communicator of {}", found.rank(1), comm.size)
                                      : name_process(found.number(2), found.number(3), found[4])};
  if (comm.size == report.gpus) report.rank_of[member.process] = member.rank;
  if (heading_ == "INCOMPLETE") comm.missing.push_back(member);
  if (heading_ == "ERROR") comm.failed.push_back(member);
  if (heading_ == "MISMATCH" && !operation_.empty() && count_ >= 0)
    comm.counts[operation_][count_].listed.push_back(member);
}

std::vector<Trace> RasReader::traces() && {
  std::vector<Trace> traces;
  if (last_) traces.push_back(trace_from_ras(*last_));
  return traces;
}

}  // namespace scn::evidence
