#pragma once

#include "scenarios/export/resources.hpp"

namespace scn {

/// The C++ for all ranks, folded. Both register what they use with `resources`.
std::string export_init(const Program& program, ExportResources& resources);
std::string export_steps(const Program& program, ExportResources& resources);

}  // namespace scn
