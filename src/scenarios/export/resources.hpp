#pragma once

#include <map>
#include <set>
#include <string>

#include "scenarios/program/program.hpp"

namespace scn {

/// A definition that an exported program has only if its steps use it.
enum class Helper : std::uint8_t {
  output,
  result,
  data,
  pair,
  init_async,
  premul_sum,
  poll,
  instantiate,
  spin,
  wait_for,
  set,
  lazy
};

/// What the statements of an exported program refer to. Each thing is declared and set up when first named.
class ExportResources {
 public:
  explicit ExportResources(const Program& program) : program_(program) {}

  std::string comm(CommId id);
  std::string stream(StreamId id);
  /// The event, flag, graph, lock, timer or helper thread that the step names.
  std::string object(const Step& step);
  std::string registration(CommId id);
  std::string window(CommId id);
  /// A window is symmetric if every rank takes its buffers in the same order and sizes.
  [[nodiscard]] std::string_view window_flags() const;
  std::string unique_id(CommId id);  ///< the first of as many as it takes
  std::string input(std::uint64_t bytes);
  /// An expression that gives a fresh buffer each time it is evaluated.
  std::string output(std::uint64_t bytes);
  std::string host_buffer(HostMemory memory, std::uint64_t bytes);
  /// An expression that gives a further buffer for this kind of free each time it is evaluated.
  std::string spare(Op free);
  std::string scratch_pointer();
  std::string lazy_kernel();
  /// The statement that waits at the barrier of this name, which is for so many ranks. 0 stands for all.
  std::string barrier(const std::string& name, int ranks = 0);
  /// A flag that tells a watchdog thread that the main thread has made its last call on the communicator.
  std::string calls_issued(CommId id);
  /// The statement that polls a non-blocking communicator, for at most `nanoseconds` if that is not 0.
  std::string poll(CommId id, std::uint64_t nanoseconds);
  void use(Helper helper) { helpers_.insert(helper); }
  /// Outputs and spares are counted for each rank, and allocated for the rank that needs most.
  void begin_rank();

  [[nodiscard]] std::size_t unique_ids() const { return id_count_; }
  [[nodiscard]] const std::map<std::string, int>& barriers() const { return barriers_; }
  [[nodiscard]] std::string definitions() const;
  [[nodiscard]] std::string set_up() const;
  [[nodiscard]] std::string teardown() const;

 private:
  struct Demand {
    std::uint64_t by_this_rank = 0;
    std::uint64_t most = 0;
    void add(std::uint64_t amount) { most = std::max(most, by_this_rank += amount); }
  };

  /// `declaration` has `{0}` for the name.
  std::string declare(std::string_view kind, const std::string& name, std::string_view declaration);
  [[nodiscard]] std::string allocations() const;

  const Program& program_;
  std::map<std::pair<std::string_view, std::string>, std::string> names_;
  std::set<std::string> taken_{"thread_local"};  ///< the one keyword that a kind and a name can spell
  std::string declarations_;
  std::set<Helper> helpers_;
  std::map<std::string, int> barriers_{{"phase", 0}};
  std::map<CommId, std::size_t> ids_;
  std::size_t id_count_ = 0;
  std::uint64_t largest_buffer_ = 0;
  Demand outputs_;
  std::map<Op, Demand> spares_;
  std::map<HostMemory, std::uint64_t> host_bytes_;
};

}  // namespace scn
