#pragma once

#include <functional>

#include "scenarios/blame/trace.hpp"

// What every reader of calls needs in order to write a Trace.
namespace scn::evidence {

/// Fills in a trace's calls, and the words by which its program's steps are shown.
class TraceWriter {
 public:
  explicit TraceWriter(Trace& trace);

  /// `row` is the call's text in the table of positions. Returns its Step::line.
  std::uint32_t add_call(std::string row, CallFacts facts);
  /// Says what is known of a rank after its last step.
  void set_end(int rank, std::string text);
  [[nodiscard]] const std::string& row(std::uint32_t line) const { return transcript_->calls[line]; }

 private:
  Trace& trace_;
  std::shared_ptr<Transcript> transcript_ = std::make_shared<Transcript>();
};

inline constexpr std::uint64_t kUnknownCount = UINT64_MAX;

/// "all_reduce count=8 on ranks 0..3", or "send count=8 to rank 2". `members` are those of the call's
/// communicator, or none if they are not known. `comm` names it.
std::string name_call(const Step& call, std::span<const int> members, std::string_view comm,
                      bool shows_root = true);

/// Calls `add_call` for each number below `count`, and adds the steps that group them. `joins` tells whether
/// a call, other than the first, is in one group with the call before it.
void add_in_groups(std::vector<Step>& steps, std::size_t count, const std::function<bool(std::size_t)>& joins,
                   const std::function<void(std::size_t)>& add_call);

/// The step for one of PyTorch's names of a call.
std::optional<Op> pytorch_op(std::string_view name);

}  // namespace scn::evidence
