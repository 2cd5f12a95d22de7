#include "runtime/supervisor/sites.hpp"

#include "runtime/supervisor/cluster.hpp"
#include "runtime/supervisor/signals.hpp"

namespace scn {
namespace {

using namespace std::chrono_literals;

template <class T>
void append(std::vector<T>& to, std::vector<T>& from) {
  std::move(from.begin(), from.end(), std::back_inserter(to));
}

void merge(Sighting& all, Sighting one) {
  append(all.ranks, one.ranks);
  append(all.faults, one.faults);
  append(all.samples, one.samples);
  all.ids.merge(one.ids);
  all.busy |= one.busy;
  all.starting |= one.starting;
  all.ending |= one.ending;
  all.dying |= one.dying;
  all.worn |= one.worn;
  constexpr std::size_t kEnoughLog = 16384;
  if (all.log.size() < kEnoughLog) all.log += one.log;
  if (all.alarm.empty()) all.alarm = one.alarm;
}

/// Leaves out what names a host's own devices, files or identity.
Environment shared_settings(Environment variables) {
  constexpr auto kPerHost = std::to_array<std::string_view>(
      {"CUDA_VISIBLE_DEVICES", "CUDA_MPS_*", "NCCL_HOSTID", "NCCL_*_IFNAME", "NCCL_IB_HCA", "NCCL_DEBUG*",
       "*_FILE", "*_PATH", "*_HOME", "NCCL_SCENARIOS_*"});
  std::erase_if(variables, [&](const auto& entry) {
    return std::any_of(kPerHost.begin(), kPerHost.end(),
                       [&](auto glob) { return glob_matches(glob, entry.first); });
  });
  return variables;
}

std::map<std::string, std::string> common_ground(const Introduction& site) {
  auto facts = site.inputs;
  facts.merge(shared_settings(site.environment));
  facts["backend"] = name_of(site.stack.backend);
  facts["NCCL version"] = format_nccl_version(site.stack.nccl_version);
  return facts;
}

}  // namespace

Sites::Sites(const RunOptions& options) : options_(options), own_(options), introductions_{own_.introduce()} {
  for (int site = 1; options.cluster != nullptr && site < options.cluster->size(); ++site) {
    try {
      introductions_.push_back(wire::decode<Introduction>(receive(site, start_up_limit(options) + 30s)));
    } catch (const ClusterError& error) {
      throw InputError(error.what());
    }
  }
  for (std::size_t site = 0; site < introductions_.size(); ++site) require_usable(site);
  for (std::size_t site = 1; site < introductions_.size(); ++site) require_agreement(site);
}

std::string Sites::name_of_site(std::size_t site) const {
  return strformat("process {}{}", site,
                   site < introductions_.size() ? " on " + introductions_[site].stack.host : "");
}

std::string Sites::receive(std::size_t site, Duration patience) {
  std::string message;
  try {
    message = options_.cluster->receive(static_cast<int>(site), patience);
  } catch (const ClusterError& error) {
    throw ClusterError(strformat("{}: {}", name_of_site(site), error.what()));
  }
  if (message.empty()) throw ClusterError(name_of_site(site) + " has left; see its own message");
  return message;
}

void Sites::require_usable(std::size_t site) const {
  const Introduction& found = introductions_[site];
  const std::string where = options_.cluster == nullptr ? "" : name_of_site(site) + ": ";
  if (!found.faults.empty()) {
    const RankFault& fault = found.faults.front();
    if (fault.kind == RankFault::Kind::bad_input) throw InputError(where + fault.message);
    throw Unavailable(where + fault.message);
  }
  if (found.stack.gpus.empty()) throw Unavailable(where + "no GPU was found");
  for (const int device : found.devices) {
    if (device < std::ssize(found.stack.gpus)) continue;
    throw InputError(strformat("{}--devices: there is no GPU {} among the {} visible here", where, device,
                               found.stack.gpus.size()));
  }
}

void Sites::require_agreement(std::size_t site) const {
  auto ours = common_ground(introductions_.front());
  auto theirs = common_ground(introductions_[site]);
  for (const auto& [name, value] : ours) theirs.emplace(name, "absent");
  std::string differences;
  for (const auto& [name, value] : theirs) {
    const std::string& own = ours.emplace(name, "absent").first->second;
    if (own != value) differences += strformat("\n  {}: {} there, {} in the first", name, value, own);
  }
  if (!differences.empty())
    throw InputError(name_of_site(site) + " differs from the first process:" + differences);
}

Sighting Sites::command(const std::vector<Order>& orders) {
  for (std::size_t site = 1; site < introductions_.size(); ++site) {
    const Order& order = orders[orders.size() == 1 ? 0 : site];
    if (!lost_.contains(site)) options_.cluster->send(static_cast<int>(site), wire::encode(order));
  }
  Sighting all = own_.carry_out(orders.front());
  const auto deadline = Clock::now() + std::max<Duration>(options_.timeout, 10s);
  for (std::size_t site = 1; site < introductions_.size(); ++site) {
    try {
      if (!lost_.contains(site)) merge(all, wire::decode<Sighting>(receive(site, deadline - Clock::now())));
    } catch (const ClusterError& error) {
      lost_.insert(site);
      merge(all, {.alarm = error.what()});
    }
  }
  if (alarm_.empty()) alarm_ = all.alarm;
  return all;
}

void serve(const RunOptions& options) {
  // The first process may be checking a large program, writing a report, or waiting for a slower site.
  const Duration patience = 2 * start_up_limit(options) + 60s;
  const SignalCatcher catcher;
  Site site(options);
  Cluster& cluster = *options.cluster;
  const Introduction introduction = site.introduce();
  cluster.send(0, wire::encode(introduction));
  for (std::string order; !(order = cluster.receive(0, patience)).empty();) {
    Sighting sighting = site.carry_out(wire::decode<Order>(order));
    if (sighting.alarm.empty() && !interruption().empty()) {
      sighting.alarm =
          strformat("process {} on {} was {}", cluster.index(), introduction.stack.host, interruption());
    }
    cluster.send(0, wire::encode(sighting));
  }
}

}  // namespace scn
