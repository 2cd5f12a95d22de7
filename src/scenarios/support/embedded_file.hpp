#pragma once

#include <string_view>

namespace scn {

/// A file compiled into the binary by embed_files() in cmake/Embed.cmake.
struct EmbeddedFile {
  std::string_view path;
  std::string_view content;
};

}  // namespace scn
