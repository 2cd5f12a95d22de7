#pragma once

#include <string>
#include <vector>

#include "runtime/report/result.hpp"

// What a run's failures have in common.
namespace scn {

using Failures = std::vector<const Result*>;

Failures failures_of(const Report& report);

/// How the case failed, in words that failures of one cause share: "wrong data", or an error's message.
std::string symptom_of(const Result& failure);

/// A sentence for each symptom, the commonest first, with some of the cases that have it.
std::vector<std::string> sum_up_by_symptom(const Failures& failures);

/// One GPU or the two ends of a link, and the sentence that says what points at them.
struct Suspects {
  std::vector<int> gpus;
  std::string evidence;
};

/// There are none unless several scenarios failed and they single out GPUs of one host.
Suspects common_gpus(const Report& report, const Failures& failures);

}  // namespace scn
