// Reads the frames of an interpreter whose memory the input has damaged.
#include "fuzz_target.hpp"
#include "runtime/python/made_up_interpreter.hpp"

void fuzz(std::string_view bytes) try {
  using namespace scn::python;
  if (bytes.empty()) return;
  const auto at = [&](std::size_t index) { return static_cast<std::uint8_t>(bytes[index]); };
  MadeUpInterpreter memory(kLayouts.at(at(0) % kLayouts.size()));
  for (bytes.remove_prefix(1); bytes.size() >= 3; bytes.remove_prefix(3))
    memory.damage(at(0) % 128 * 256 + at(1), at(2), at(0) >= 128);
  memory.read_all();
} catch (const scn::python::Unreadable&) {
  return;
}
