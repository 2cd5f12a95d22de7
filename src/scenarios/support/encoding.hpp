#pragma once

#include <iconv.h>

#include <memory>
#include <string>
#include <string_view>

namespace scn {

/// Whether the bytes start with the byte-order mark of UTF-16. Text with no such mark is taken as UTF-8.
inline bool is_utf16(std::string_view head) {
  return head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff");
}

/// Converts UTF-16 that starts with a byte-order mark to UTF-8, a block at a time.
class Utf16Decoder {
 public:
  Utf16Decoder();
  /// A character that the block cuts in two comes with the next block. Throws InputError for invalid UTF-16.
  std::string decode(std::string_view block);

 private:
  std::unique_ptr<void, int (*)(iconv_t)> converter_;
  std::string pending_;
};

/// A text file's content as UTF-8, with "\n" line ends and no byte-order mark. Throws InputError, citing
/// `name`, if the bytes are not text.
std::string decode_text(std::string_view bytes, const std::string& name);

}  // namespace scn
