#include "runtime/watch/python_symbols.hpp"

#include <elf.h>
#include <sys/stat.h>

#include <cstring>
#include <map>

#include "runtime/process/descriptor.hpp"
#include "runtime/watch/processes.hpp"
#include "scenarios/evidence/input/pattern.hpp"
#include "scenarios/support/text.hpp"

namespace scn::watch {
namespace {

/// Empty if the file does not hold that many.
template <class Entry>
std::vector<Entry> entries_at(const Descriptor& file, std::uint64_t offset, std::uint64_t bytes) {
  constexpr std::uint64_t kMostBytes = 256U << 20U;
  std::vector<Entry> entries(bytes > kMostBytes ? 0 : bytes / sizeof(Entry));
  const std::size_t wanted = std::span(entries).size_bytes();
  const ssize_t got = pread(file.number(), entries.data(), wanted, static_cast<off_t>(offset));
  return std::cmp_equal(got, wanted) ? entries : std::vector<Entry>();
}

/// The symbols that an ELF file defines, as offsets from the start of its first mapping.
python::Symbols read_symbols(const Descriptor& file) {
  const auto headers = entries_at<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (headers.empty() || std::memcmp(headers[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      headers[0].e_ident[EI_CLASS] != ELFCLASS64)
    return {};
  const auto segments =
      entries_at<Elf64_Phdr>(file, headers[0].e_phoff, headers[0].e_phnum * sizeof(Elf64_Phdr));
  const auto sections =
      entries_at<Elf64_Shdr>(file, headers[0].e_shoff, headers[0].e_shnum * sizeof(Elf64_Shdr));
  const auto first = std::ranges::find(segments, Elf64_Word{PT_LOAD}, &Elf64_Phdr::p_type);
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (first == segments.end() || table == sections.end() || table->sh_link >= sections.size()) return {};
  std::vector<char> names =
      entries_at<char>(file, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
  names.push_back('\0');
  python::Symbols found;
  for (const Elf64_Sym& entry : entries_at<Elf64_Sym>(file, table->sh_offset, table->sh_size)) {
    if (entry.st_shndx == SHN_UNDEF || entry.st_name >= names.size()) continue;
    const std::string_view name = &names[entry.st_name];
#define SCN_TAKE(field, symbol) \
  if (name == (symbol)) found.field = entry.st_value - (first->p_vaddr - first->p_offset);
    SCN_PYTHON_SYMBOLS(SCN_TAKE)
  }
  return found;
}

/// A node's ranks and workers run one file, so its symbols are cached. The key identifies the opened file,
/// because a path in /proc may vanish, or lead to another program, at any moment.
python::Symbols symbols_in(const std::string& path) {
  static std::map<std::tuple<dev_t, ino_t, time_t>, python::Symbols> known;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.number(), &status) != 0) return {};
  const auto [entry, is_new] = known.try_emplace({status.st_dev, status.st_ino, status.st_ctime});
  if (is_new) entry->second = read_symbols(file);
  return entry->second;
}

}  // namespace

std::optional<python::Symbols> find_python(int pid) {
  // The groups are the start and the path of a file's first mapping.
  static const evidence::Pattern mapping(R"(^([0-9a-f]+)-\S+ \S+ 0+ \S+ \d+ +(/.*)$)");
  std::error_code ignored;
  const std::string program = std::filesystem::read_symlink(strformat("/proc/{}/exe", pid), ignored);
  const MemoryMap map(pid);
  python::Symbols all;
  for (const std::string_view line : split(map.text(), '\n')) {
    const bool is_program = !program.empty() && line.ends_with(program);
    const evidence::Match found =
        is_program || contains(line, "/libpython3") ? mapping.search(line) : evidence::Match();
    if (!found) continue;
    const python::Symbols own =
        symbols_in(is_program ? strformat("/proc/{}/exe", pid) : strformat("/proc/{}/root{}", pid, found[2]));
    // A program that embeds Python may hold its own copies of some objects, and those are then the ones in
    // use.
    const python::Address start = std::stoull(std::string(found[1]), nullptr, 16);
#define SCN_PLACE(field, symbol) \
  if (own.field != 0 && (is_program || all.field == 0)) all.field = start + own.field;
    SCN_PYTHON_SYMBOLS(SCN_PLACE)
  }
  return all.runtime == 0 ? std::nullopt : std::optional(all);
}

}  // namespace scn::watch
