#include "scenarios/evidence/verdict/user_code.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "scenarios/blame/situation/rank_sets.hpp"
#include "scenarios/support/encoding.hpp"
#include "scenarios/support/files.hpp"

namespace scn::evidence {

std::vector<LikeStacks> group_like_stacks(const Trace& trace, const std::vector<int>& named) {
  std::vector<LikeStacks> groups;
  std::map<std::tuple<ThreadStack::Role, SiteId, SiteId>, std::size_t> known;
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    for (const ThreadStack& thread : trace.ranks[rank].stacks) {
      const auto [entry, is_new] =
          known.try_emplace({thread.role, thread.site, thread.raised_at}, groups.size());
      if (is_new) groups.push_back({thread});
      LikeStacks& group = groups[entry->second];
      if (group.ranks.empty() || group.ranks.back() != rank) group.ranks.push_back(rank);
      group.has_named_rank |= has_rank(named, rank);
    }
  }
  std::ranges::stable_sort(groups, {}, [](const LikeStacks& group) {
    return std::tuple(group.first.role >= ThreadStack::Role::thread, !group.has_named_rank,
                      group.ranks.size());
  });
  return groups;
}

std::string SourceText::read(const std::string& path) const try {
  constexpr std::size_t kMostBytes = 4U << 20U;
  // A recording may be another person's, and must not bring just any file of ours into the report.
  static const std::set<std::string> sources{".py",  ".c", ".cc", ".cpp", ".cxx", ".cu",
                                             ".cuh", ".h", ".hh", ".hpp", ".hip"};
  struct stat file {};
  if (!sources.contains(std::filesystem::path(path).extension()) || stat(path.c_str(), &file) != 0 ||
      !S_ISREG(file.st_mode) ||
      std::chrono::seconds(file.st_mtim.tv_sec) + Duration(file.st_mtim.tv_nsec) > job_started_)
    return {};
  return decode_text(read_file(path, kMostBytes), path);
} catch (const InputError&) {
  return {};
}

std::string SourceText::line_at(const Frame& frame) {
  constexpr std::size_t kLongest = 200;
  const auto [file, is_new] = files_.try_emplace(frame.file);
  std::vector<std::string>& lines = file->second;
  if (is_new) {
    const std::string text = read(frame.file);
    for (const std::string_view line : split(text, '\n')) lines.emplace_back(trim(line).substr(0, kLongest));
  }
  return frame.line < 1 || frame.line > std::ssize(lines) ? "" : printable(lines[frame.line - 1]);
}

}  // namespace scn::evidence
