#pragma once

#include "scenarios/language/scenario.hpp"
#include "scenarios/model/model.hpp"

namespace scn {

struct RandomOptions {
  int ranks = 4;
  int nccl_version = 0;  ///< newer calls and types are left out; 0 allows them all
  /// Starts on new communicators, and may make and close more. Other programs all declare the same ones and
  /// leave them usable, so that a worker need not spend most of its time in init.
  bool cold = false;
  int mutations = 0;
  bool warm_up = false;  ///< changes nothing but the first step
};

/// A scenario without an `expect`. It is a legal file unless it was mutated.
std::string random_scenario(std::uint64_t seed, const RandomOptions& options);

struct RandomSearch {
  std::uint64_t seed = 0;
  int ranks = 4;
  Deployment deployment;
  Environment environment;  ///< what the workers have besides a program's own
  Verdict verdict = Verdict::ok;
  int cold_percent = 0;
};

/// "fuzz-SEED-NUMBER"
std::string random_case_name(std::uint64_t seed, std::uint64_t number);

/// The search's program of that number: a random one, perhaps mutated, that gets the verdict from predict()
/// and expects it. Throws InputError if thousands of tries find none.
Case random_case(const RandomSearch& search, std::uint64_t number);

}  // namespace scn
