#pragma once

#include <map>
#include <set>
#include <tuple>

#include "scenarios/language/step_form.hpp"

namespace scn {

/// What each communicator's name means on the rank being expanded.
///
/// The members of a split are known only when every rank has given its colour. So the expander goes over
/// the ranks again for each level of splits, until a pass meets no new one.
class CommScope {
 public:
  CommScope(Program& program, Names& names) : program_(program), names_(names) {}

  /// A `comm` directive, with its variables replaced.
  void declare(const std::vector<Word>& words, int max_ranks);

  void begin_rank(int rank);
  /// The step on the current rank. Nothing if it uses a communicator whose members are not known yet.
  std::optional<Step> instantiate(const StepForm& form);

  /// Null if its members are not known yet. Throws InputError if the current rank is not one of them.
  [[nodiscard]] const Comm* find(Names::CommSlot slot, SourceLocation place) const;

  /// Whether this pass has met a new split.
  [[nodiscard]] bool incomplete() const { return !new_parts_.empty(); }
  void end_pass();
  /// After the last pass. Throws InputError for a `parent=` that no rank has.
  void check_parents() const;

 private:
  /// Splits match by their order on the parent, as in NCCL: (parent, order, colour).
  using PartKey = std::tuple<CommId, int, std::int64_t>;
  struct Joiner {
    int key;
    int parent_rank;
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads it
    auto operator<=>(const Joiner&) const = default;
  };
  struct NewPart {
    std::string name;
    std::uint32_t line;
    std::vector<Joiner> joiners;
  };
  struct Binding {
    enum class State : std::uint8_t { known, pending, left_out } state;
    CommId comm = kNoComm;
  };

  [[nodiscard]] Binding lookup(Names::CommSlot slot, SourceLocation place) const;
  void follow_life(const StepForm& form);
  void follow_growth(const StepForm& form, CommId grown);
  Binding split(const StepForm& form, const StepForm::Instance& call, int parent_rank);
  Binding shrink(const StepForm& form, CommId parent, int parent_rank);
  CommId add_child(const std::string& name, CommId parent, std::vector<int> members, Comm::Origin origin);

  Program& program_;
  Names& names_;
  std::map<Names::CommSlot, CommId> declared_{{0, kWorld}};
  std::map<PartKey, CommId> parts_;
  std::map<PartKey, NewPart> new_parts_;
  std::map<std::tuple<CommId, int, std::vector<int>>, CommId> shrunk_;
  std::map<CommId, CommId> successors_;  ///< what a comm_init makes after the communicator has been freed
  std::map<CommId, std::pair<std::optional<Names::CommSlot>, SourceLocation>>
      parents_;  ///< as its first comm_init says
  std::size_t passes_ = 0;

  int rank_ = 0;
  std::map<Names::CommSlot, Binding> made_;
  std::set<Names::CommSlot> freed_;
  std::map<CommId, int> splits_;
  std::map<std::pair<CommId, std::vector<int>>, int> shrinks_;
};

}  // namespace scn
