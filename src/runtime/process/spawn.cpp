#include "runtime/process/spawn.hpp"

#include <fcntl.h>
#include <spawn.h>

#include <algorithm>
#include <csignal>

#include "runtime/process/descriptor.hpp"
#include "scenarios/support/text.hpp"

namespace scn {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

Environment own_environment() {
  Environment variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::vector<std::string> preloaded_libraries() {
  std::string list = own_environment()["LD_PRELOAD"];
  std::ranges::replace(list, ' ', ':');
  std::vector<std::string> libraries;
  for (const std::string_view library : split(list, ':')) {
    if (!library.empty()) libraries.emplace_back(library);
  }
  return libraries;
}

pid_t spawn(const std::string& program, std::vector<std::string> arguments,
            const std::map<int, int>& descriptors, Environment variables, ChildKind kind) {
  variables.merge(own_environment());
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(name + '=' + value);
  // Our descriptors are first copied above the child's numbers, so that none is overwritten before its turn.
  std::map<int, Descriptor> copies;
  for (const auto& [theirs, ours] : descriptors)
    copies[theirs] =
        Descriptor(checked(fcntl(ours, F_DUPFD_CLOEXEC, descriptors.rbegin()->first + 1), "fcntl"));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const auto& [theirs, copy] : copies) posix_spawn_file_actions_adddup2(&actions, copy.number(), theirs);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  if (kind == ChildKind::helper) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  if (kind == ChildKind::detached)
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, program.c_str(), &actions, &attributes, pointers_to(arguments).data(),
                                 pointers_to(entries).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start " + join(arguments, " "));
  return pid;
}

}  // namespace scn
