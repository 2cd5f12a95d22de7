#include "runtime/worker/messages.hpp"

#include <zlib.h>

#include "runtime/worker/wire.hpp"

namespace scn {

SCN_WIRE_FIELDS(Stream, name, kind)

inline auto fields(Program& program) {
  auto& [source, comms, streams, threads, objects, environment, rank_environments, buffers_from_nccl, steps,
         transcript] = program;
  return std::tie(comms, streams, threads, objects, environment, buffers_from_nccl, steps);
}

PackedProgram pack(const Program& program) {
  const std::string plain = wire::encode(program);
  uLongf size = compressBound(plain.size());
  const auto buffer = std::make_unique_for_overwrite<Bytef[]>(size);
  if (compress2(buffer.get(), &size, reinterpret_cast<const Bytef*>(plain.data()), plain.size(),
                Z_BEST_SPEED) != Z_OK)
    throw std::bad_alloc();
  return {plain.size(), {buffer.get(), buffer.get() + size}};
}

Program unpack(const PackedProgram& packed) {
  std::string plain(packed.size, '\0');
  uLongf size = packed.size;
  if (uncompress(reinterpret_cast<Bytef*>(plain.data()), &size,
                 reinterpret_cast<const Bytef*>(packed.bytes.data()), packed.bytes.size()) != Z_OK)
    throw std::runtime_error("the program from the supervisor is damaged");
  return wire::decode<Program>(plain);
}

}  // namespace scn
