#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

// What /proc tells of other processes. Reading it stops none of them.
namespace scn::watch {

/// Throws unless /proc numbers the processes as we do. In a new PID namespace it may not.
void require_own_proc();

enum class ProcessState : std::uint8_t {
  running,
  suspended,  ///< by a signal or a debugger
  killed,     ///< it has got SIGKILL, and the kernel has not yet begun its exit
  ending,     ///< it exits, and runs none of its own code again
  ended,      ///< a zombie too
};
ProcessState state_of(int pid);

/// A status as waitpid gives it, for a process that is ending or is a zombie. It is 0 if it is not known.
int exit_status_of(int pid);

/// The processes that ran when it was made.
class ProcessTree {
 public:
  ProcessTree();
  /// The process's children, their children, and so on. A parent comes before its children.
  [[nodiscard]] std::vector<int> descendants_of(int pid) const;

 private:
  std::multimap<int, int> children_;
};

inline std::vector<int> descendants_of(int pid) { return ProcessTree().descendants_of(pid); }

/// A file in the process's folder, such as "environ". Nothing if it may not be read, or the process has
/// ended.
std::optional<std::string> read_process_file(int pid, std::string_view name);

/// The file "maps" of a process. The kernel hands it out in pieces, and cuts it short with no error if the
/// process ends or becomes another program meanwhile.
class MemoryMap {
 public:
  explicit MemoryMap(int pid);
  /// Empty if the map may not be read.
  [[nodiscard]] const std::string& text() const { return text_; }
  /// Whether the process still runs the same program. If it does not, the text may lack lines, and a file
  /// that was read after the map may describe another program.
  bool is_current();

 private:
  std::ifstream file_;
  std::string text_;
};

/// The id by which we know the process that writes a recording; nothing if it has ended. `own_pid` is the id
/// by which it knows itself, which differs in a PID namespace.
std::optional<int> find_writer(const std::filesystem::path& recording, int own_pid);

}  // namespace scn::watch
