#pragma once

#include <functional>
#include <map>

#include "runtime/watch/process_file.hpp"

namespace scn::watch {

using recording::Recording;

/// The recordings of the processes under this `watch`.
class Node {
 public:
  /// `fault` is told of what keeps a process from being published, or its NCCL from being seen. Throws
  /// InputError if there is no place for the live folder.
  Node(std::filesystem::path out, Duration timeout, std::function<void(const std::string&)> fault);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// Where the recorder makes its files. It is in memory, since GPUs write to them.
  [[nodiscard]] const std::filesystem::path& live_folder() const { return live_folder_; }
  [[nodiscard]] const std::map<std::string, ProcessFile>& running() const { return running_; }

  /// Finds new processes and ended ones, stamps the files, and publishes those that are due.
  void observe();
  /// Publishes every process as it stands.
  void publish_all();

  /// The recordings of this node, or with `whole_job` of all nodes, sorted into runs. A run is left out
  /// unless it has a process of ours that is running, or with `ended_too` one that was.
  [[nodiscard]] std::vector<std::vector<Recording>> runs(bool whole_job, bool ended_too) const;

  [[nodiscard]] bool is_ours(const Recording& recording) const {
    return recording.header.stamp.watcher == stamp_.watcher;
  }
  /// Whether any process has made a communicator, or has run NCCL's kernels.
  [[nodiscard]] bool saw_nccl() const { return saw_nccl_; }

 private:
  void find_new_files();
  void publish(ProcessFile& file, bool now);
  void retire(ProcessFile& file);

  std::filesystem::path out_;
  std::filesystem::path live_folder_;
  std::function<void(const std::string&)> fault_;
  recording::Stamp stamp_;
  std::chrono::steady_clock::time_point observed_ = std::chrono::steady_clock::now();
  std::map<std::string, ProcessFile> running_;  ///< by the name of the live file
  std::vector<Recording> ended_;
  bool saw_nccl_ = false;
};

}  // namespace scn::watch
