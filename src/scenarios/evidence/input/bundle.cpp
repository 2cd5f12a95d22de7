#include "scenarios/evidence/input/bundle.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>
#include <memory>

#include "scenarios/evidence/limits.hpp"
#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"
#include "scenarios/support/units.hpp"

namespace scn::evidence {
namespace {

/// No exception may pass through libarchive.
la_ssize_t next_block(archive* reader, void* source, const void** bytes) try {
  const std::string_view block = static_cast<ByteSource*>(source)->next();
  *bytes = block.data();
  return std::ssize(block);
} catch (const std::exception& error) {
  archive_set_error(reader, EIO, "%s", error.what());
  return -1;
}

/// libarchive gives names in the locale's encoding, and the C locale has none for most letters.
int next_entry(archive* reader, archive_entry*& entry, std::string& name) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  const int status = archive_read_next_header(reader, &entry);
  const char* const path =
      status == ARCHIVE_OK || status == ARCHIVE_WARN ? archive_entry_pathname(entry) : nullptr;
  name = path == nullptr ? "" : path;
  uselocale(before);
  return status;
}

}  // namespace

bool is_bundle(std::string_view head) {
  constexpr std::array kMagic{"PK\3\4",           "\x1f\x8b",         "\3757zXZ",
                              "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18", "BZh"};
  constexpr std::size_t kTarMagicAt = 257;
  return std::ranges::any_of(kMagic, [&](const char* magic) { return head.starts_with(magic); }) ||
         (head.size() > kTarMagicAt && head.substr(kTarMagicAt).starts_with("ustar") &&
          contains(head, {"\0", 1}));
}

void unpack(ByteSource& bundle, const std::function<void(const std::string&, ByteSource)>& take) {
  const std::unique_ptr<archive, int (*)(archive*)> owner(archive_read_new(), archive_read_free);
  archive* const reader = owner.get();
  for (const auto support :
       {archive_read_support_filter_gzip, archive_read_support_filter_xz, archive_read_support_filter_zstd,
        archive_read_support_filter_bzip2, archive_read_support_format_tar,
        archive_read_support_format_zip_streamable, archive_read_support_format_raw})
    support(reader);
  std::uint64_t unpacked = 0;
  const auto count = [&](std::int64_t bytes) {
    unpacked += std::clamp<std::int64_t>(bytes, 0, limits::kBundleBytes + 1);
    if (unpacked > limits::kBundleBytes)
      throw InputError(
          strformat("a bundle that unpacks to over the limit of {}", format_bytes(limits::kBundleBytes)));
  };
  int status = archive_read_open(reader, &bundle, nullptr, next_block, nullptr);
  for (std::size_t files = 0; status == ARCHIVE_OK || status == ARCHIVE_WARN; ++files) {
    if (files > limits::kBundleFiles)
      throw InputError(strformat("a bundle with over the limit of {} files", limits::kBundleFiles));
    archive_entry* entry = nullptr;
    std::string name;
    status = next_entry(reader, entry, name);
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) break;
    const bool sized = archive_entry_size_is_set(entry) != 0;
    if (sized) count(archive_entry_size(entry));
    if (archive_entry_filetype(entry) != AE_IFREG || name.substr(name.rfind('/') + 1).starts_with('.'))
      continue;
    take(archive_format(reader) == ARCHIVE_FORMAT_RAW ? "" : '/' + name,
         ByteSource([&](std::span<char> buffer) {
           const std::ptrdiff_t bytes = archive_read_data(reader, buffer.data(), buffer.size());
           if (!sized) count(bytes);
           return bytes;
         }));
  }
  if (status == ARCHIVE_EOF && !bundle.damaged()) return;
  const char* const cause = archive_error_string(reader);
  throw InputError(
      strformat("a bundle that is cut or damaged ({})", cause == nullptr ? "it ends early" : cause));
}

}  // namespace scn::evidence
