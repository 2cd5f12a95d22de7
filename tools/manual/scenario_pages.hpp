#pragma once

#include <string>

namespace scn {

/// docs/catalogue.md, from the scenarios compiled in.
std::string catalogue_page();

/// docs/steps.md, from the table of operations.
std::string steps_page();

}  // namespace scn
