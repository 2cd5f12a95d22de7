#pragma once

#include <functional>
#include <set>
#include <string>

// `watch` writes to standard error alone, since standard output belongs to the job.
namespace scn::watch {

void print(const std::string& text);
/// One line, under the program's name.
void say(const std::string& message);
void say_where_recordings_are(const std::string& folder);

/// Tells of what goes wrong with watching. It says each thing once, and ten things at most.
class Warnings {
 public:
  void warn(const std::string& fault);
  /// Runs the work, and warns of what it throws. No fault of ours may reach the job.
  void guard(const std::function<void()>& work);

 private:
  std::set<std::string> said_;
};

}  // namespace scn::watch
