#include "scenarios/support/encoding.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <cerrno>

#include "scenarios/support/input_error.hpp"

namespace scn {

Utf16Decoder::Utf16Decoder() : converter_(nullptr, iconv_close) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1))
    throw InputError("UTF-16 text, which this system's iconv cannot read");
  converter_.reset(converter);
}

std::string Utf16Decoder::decode(std::string_view block) {
  pending_ += block;
  std::string text(2 * pending_.size(), '\0');
  char* in = pending_.data();
  char* out = text.data();
  std::size_t in_left = pending_.size();
  std::size_t out_left = text.size();
  if (iconv(converter_.get(), &in, &in_left, &out, &out_left) == SIZE_MAX && errno != EINVAL)
    throw InputError("invalid UTF-16 text");
  pending_.erase(0, pending_.size() - in_left);
  text.resize(text.size() - out_left);
  return text;
}

std::string decode_text(std::string_view bytes, const std::string& name) try {
  std::string text = is_utf16(bytes) ? Utf16Decoder().decode(bytes) : std::string(bytes);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos)
    throw InputError("a binary file, or UTF-16 text with no byte-order mark");
  if (text.find('\r') == std::string::npos) return text;
  boost::replace_all(text, "\r\n", "\n");
  boost::replace_all(text, "\r", "\n");
  return text;
} catch (const InputError& error) {
  throw InputError(name + ": " + error.what());
}

}  // namespace scn
