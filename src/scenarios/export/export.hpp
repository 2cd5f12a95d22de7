#pragma once

#include <string>

#include "scenarios/language/scenario.hpp"

namespace scn {

/// A stand-alone program that makes the calls of `program`, and needs only CUDA and NCCL. It does not check
/// results. Throws InputError, with the reason, for a case that it cannot express.
std::string export_program(const Case& the_case, const Program& program, Layout layout);

}  // namespace scn
