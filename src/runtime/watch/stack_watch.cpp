#include "runtime/watch/stack_watch.hpp"

#include "scenarios/evidence/recording/recording.hpp"

namespace scn::watch {

void StackWatch::look() try { own_ = python_.look(quiet_); } catch (const std::system_error&) {
  return;  // the process has just ended, and its last sighting stays
}

bool StackWatch::follow(Duration quiet) {
  quiet_ = quiet;
  if (quiet < std::max(next_look_, recording::kAtRest)) return false;
  next_look_ = quiet + std::chrono::milliseconds(250);
  look();
  return true;
}

void StackWatch::look_at_all(const ProcessTree& tree) {
  look();
  children_ = look_at_children(tree.descendants_of(pid_));
  next_children_ = quiet_ < timeout_ ? timeout_ : 2 * quiet_;
}

void StackWatch::forget() {
  own_ = {};
  children_.clear();
  python_.forget();
  quiet_ = next_look_ = next_children_ = {};
}

recording::Sighting StackWatch::sighting() const {
  recording::Sighting all = own_;
  all.threads.insert(all.threads.end(), children_.begin(), children_.end());
  return all;
}

}  // namespace scn::watch
