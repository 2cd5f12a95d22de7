#pragma once

#include "scenarios/evidence/input/byte_source.hpp"

// A bundle is a tar or zip archive, or a single file that is compressed with gzip, xz, zstd or bzip2.
namespace scn::evidence {

bool is_bundle(std::string_view head);

/// Streams each regular file of the bundle to `take`, apart from hidden ones. Nothing is written to disk. The
/// name is "/" and the path in the archive, or empty for a single compressed file.
/// Throws InputError if the bundle is damaged or over a limit. The files before that place have been taken.
void unpack(ByteSource& bundle, const std::function<void(const std::string& name, ByteSource)>& take);

}  // namespace scn::evidence
