#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "scenarios/evidence/recording/recording.hpp"

namespace scn::watch {

/// The file that one process of the job is writing, and what stands for it in the --out folder. While the
/// process makes progress, that is a link. When it stands still or ends, it is a copy that other nodes can
/// read.
class ProcessFile {
 public:
  /// Throws InputError if the recorder has not finished making the file.
  ProcessFile(std::filesystem::path live, const std::filesystem::path& out, const recording::Stamp& stamp);
  ProcessFile(const ProcessFile&) = delete;
  ProcessFile& operator=(const ProcessFile&) = delete;
  /// Removes the live file. The process can go on writing to its mapping.
  ~ProcessFile();

  /// Looks at the process again, `elapsed` after the last time, and stamps the file.
  void observe(Duration elapsed, bool suspended);
  void mark_ended();

  /// Brings the --out folder up to date, if that is due. With `now`, it makes a copy in any case.
  void publish(bool now);
  void withdraw() const;

  /// The process as it stands, or as it stood before it gave up a wait by aborting a communicator.
  [[nodiscard]] recording::Recording read() const;

  [[nodiscard]] const recording::Header& header() const { return *header_; }
  [[nodiscard]] const std::filesystem::path& published() const { return published_; }
  [[nodiscard]] Duration quiet() const { return Duration(header_->stamp.quiet); }
  /// Whether it is at rest, and waits in NCCL.
  [[nodiscard]] bool is_held_up() const { return stalled_.has_value(); }
  [[nodiscard]] bool gave_up() const { return before_abort_.has_value(); }
  [[nodiscard]] bool hides_nccl() const { return hides_nccl_; }

 private:
  [[nodiscard]] recording::Recording read_live() const;
  [[nodiscard]] std::string_view bytes() const { return {reinterpret_cast<const char*>(header_), size_}; }

  std::filesystem::path live_;
  std::filesystem::path published_;
  recording::Header* header_ = nullptr;
  std::size_t size_ = 0;
  std::optional<recording::Recording> stalled_;
  /// An abort makes unfinished work look finished, and so destroys the evidence.
  std::optional<recording::Recording> before_abort_;
  bool hides_nccl_ = false;
  Duration next_read_{};  ///< this and the next are values of quiet()
  Duration next_copy_{};
  enum class Published : std::uint8_t { nothing, link, outdated_copy, copy, copy_before_abort } shown_{};
};

}  // namespace scn::watch
