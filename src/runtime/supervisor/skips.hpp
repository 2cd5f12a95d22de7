#pragma once

#include "runtime/supervisor/placement.hpp"

// Each of these says why a case cannot run here, or gives an empty string.
namespace scn {

/// From the case's directives alone.
std::string unmet_requirement(const Case& the_case, const Placement& placement, const RunOptions& options);

/// From its calls and their buffers.
std::string unfit_program(const Case& the_case, const Program& program, const Placement& placement,
                          const RunOptions& options, const std::vector<Introduction>& sites);

/// Throws InputError for what processes that meet only through NCCL_COMM_ID cannot do.
void require_joinable(const Case& the_case, const Program& program, const RunOptions& options);

}  // namespace scn
