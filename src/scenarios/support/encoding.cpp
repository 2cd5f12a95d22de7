#include "scenarios/support/encoding.hpp"

#include "scenarios/support/input_error.hpp"

namespace scn {
namespace {

void append_utf8(std::string& text, char32_t code) {
  const unsigned extra = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const unsigned lead = extra == 0 ? 0 : 0xff00U >> (extra + 1);
  text += static_cast<char>(lead | code >> (6 * extra));
  for (unsigned i = extra; i-- > 0;) text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3fU));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    const unsigned first = static_cast<unsigned char>(bytes[at]);
    const unsigned second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8U | second : second << 8U | first;
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >= 0xd800 && code < 0xdc00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(at) & 0x3ffU));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::optional<std::endian> utf16_order(std::string_view head) {
  const auto zeros = [&](std::size_t at) { return head.size() >= 4 && head[at] == 0 && head[at + 2] == 0; };
  if (head.starts_with("\xff\xfe") || (zeros(1) && !zeros(0))) return std::endian::little;
  if (head.starts_with("\xfe\xff") || (zeros(0) && !zeros(1))) return std::endian::big;
  return std::nullopt;
}

std::string decode_text(std::string_view bytes, const std::string& name) {
  std::string converted;
  if (const auto order = utf16_order(bytes))
    bytes = converted = from_utf16(bytes, *order == std::endian::big);
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  if (bytes.ends_with('\x1a')) bytes.remove_suffix(1);  // the end-of-file mark of DOS tools
  if (bytes.find('\0') != std::string_view::npos) throw InputError(name + ": a binary file, not text");
  std::string text;
  text.reserve(bytes.size());
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (bytes[at] != '\r') {
      text += bytes[at];
    } else if (at + 1 == bytes.size() || bytes[at + 1] != '\n') {
      text += '\n';
    }
  }
  return text;
}

}  // namespace scn
