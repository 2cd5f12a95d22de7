#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/recorder/preload/invocation.hpp"

namespace scn::recorder {

/// Maps NCCL's handles to the recording's communicators. Any thread may call any method.
///
/// A background part is a split, shrink or grow of a non-blocking communicator. Its call returns at once.
/// NCCL later writes the new handle to a variable of the job's, which is called its slot here.
class Handles {
 public:
  explicit Handles(std::span<recording::Comm> comms) : comms_(comms) {}

  void add(Word handle, std::uint16_t index);
  /// kNone if the recorder did not see it being made.
  std::uint16_t find(Word handle);
  /// The entry is about to stand for another communicator.
  void forget(std::uint16_t index);

  void add_background_part(std::uint16_t index, const Word* slot);
  /// How many have been added so far.
  [[nodiscard]] std::uint64_t count_background_parts() const { return background_parts_added_; }
  /// Call it when the parent is found ready. It ends the parent's parts among the first `count` that were
  /// added, and returns those that the rank turned out to be no member of.
  std::vector<std::uint16_t> end_background_parts(std::uint16_t parent, std::uint64_t count);
  /// The job has given the slot to another call, so it is read for the last time. It returns the same.
  std::vector<std::uint16_t> release_slot(const Word* slot);

 private:
  struct BackgroundPart {
    std::uint16_t index;
    const Word* slot;
    std::uint64_t number;  ///< how many were added before it
  };

  [[nodiscard]] bool is_in_use(Word handle) const;
  template <class HasEnded>
  std::vector<std::uint16_t> end_parts(HasEnded has_ended);

  std::span<recording::Comm> comms_;
  std::mutex mutex_;
  std::map<Word, std::uint16_t> indexes_;
  std::vector<BackgroundPart> background_parts_;
  std::atomic<std::uint64_t> background_parts_added_ = 0;
};

}  // namespace scn::recorder
