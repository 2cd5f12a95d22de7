#pragma once

#include <functional>
#include <set>

#include "runtime/backend/traits.hpp"
#include "runtime/report/result.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {

/// The plain all-reduce that every scenario depends on.
Case platform_case();

/// Every rank sends to the ranks that are these distances ahead of it, and the data is verified.
Case gpu_pairs_case(const std::set<int>& distances);

/// Runs it with more variables, or on two GPUs alone. No outcome means that the triage must stop.
using Retry = std::function<std::optional<Outcome>(const Environment&, const std::vector<int>& devices)>;

struct TriageScope {
  std::vector<int> devices;  ///< the GPUs to try in pairs
  bool spans_nodes = false;
};

/// Retries a failed all-reduce with each of NCCL's features off in turn, the narrowest first.
/// Then it retries on each pair of GPUs.
Triage triage_platform(const Result& failure, const TriageScope& scope, const Retry& retry,
                       const BackendTraits& backend);

/// Retries on each pair of the GPUs alone, and says which GPU or path the failures point at. Returns an empty
/// string for two GPUs or fewer.
std::string try_each_pair(const std::vector<int>& devices, const Retry& retry);

}  // namespace scn
