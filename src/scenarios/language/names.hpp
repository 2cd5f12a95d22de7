#pragma once

#include <map>
#include <string>

#include "scenarios/program/program.hpp"

namespace scn {

/// Gives the names in a file their ids in a program. Throws InputError with the cause alone.
class Names {
 public:
  /// One name can stand for a different communicator on each rank, so steps first refer to a slot.
  using CommSlot = std::size_t;

  explicit Names(Program& program);

  CommId add_comm(Comm comm);
  void declare_stream(const std::string& name, StreamKind kind);
  ThreadId declare_thread(const std::string& name);

  CommSlot comm_slot(const std::string& name);
  [[nodiscard]] const std::string& slot_name(CommSlot slot) const { return slot_names_[slot]; }
  /// "; did you mean ...?" for a slot that nothing fills.
  [[nodiscard]] std::string comm_suggestion(CommSlot slot) const;
  StreamId stream(const std::string& name, ThreadId thread);
  [[nodiscard]] ThreadId thread(const std::string& name) const;
  ObjectId object(Subject kind, const std::string& name);

 private:
  StreamId add_stream(const std::string& name, StreamKind kind);

  Program& program_;
  std::map<std::string, CommSlot> slots_;
  std::vector<std::string> slot_names_;
  std::map<ThreadId, StreamId> per_thread_streams_;
  std::map<std::pair<Subject, std::string>, ObjectId> objects_;
  std::uint64_t members_ = 0;
};

}  // namespace scn
