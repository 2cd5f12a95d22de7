#include "runtime/watch/console.hpp"

#include <cstdio>

#include "scenarios/support/text.hpp"

namespace scn::watch {

void print(const std::string& text) { (void)std::fputs(printable(text).c_str(), stderr); }
void say(const std::string& message) { print("nccl-scenarios: " + message + '\n'); }

void say_where_recordings_are(const std::string& folder) {
  say(strformat("the recordings are in {}, for `nccl-scenarios analyze`", folder));
}

void Warnings::warn(const std::string& fault) {
  constexpr std::size_t kMostWarnings = 10;
  if (said_.size() < kMostWarnings && said_.insert(fault).second) say(fault + "; the job goes on");
}

void Warnings::guard(const std::function<void()>& work) try { work(); } catch (const std::exception& error) {
  warn(error.what());
}

}  // namespace scn::watch
