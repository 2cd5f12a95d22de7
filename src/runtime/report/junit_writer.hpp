#pragma once

#include <string>
#include <vector>

#include "runtime/report/stack_facts.hpp"

namespace scn {

struct JunitCase {
  /// Each but the first is named as its XML element is.
  enum class Kind : std::uint8_t { passed, failure, error, skipped };
  std::string group;  ///< added to the suite's name, to make the class name
  std::string name;
  double seconds = 0;
  Kind kind = Kind::passed;
  std::string type;
  std::string message;
  std::string details;
  std::string log;
};

struct JunitSuite {
  bool sim = false;
  std::vector<Fact> properties;
  std::vector<JunitCase> cases;
  std::string output;
  double seconds = 0;
  std::string started;
  std::string host;
};

std::string format_junit(const JunitSuite& suite);

}  // namespace scn
