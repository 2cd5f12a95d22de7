#pragma once

#include <cstdint>
#include <string_view>

#include "scenarios/support/input_error.hpp"

/// Each target defines this. Bad input may throw InputError; any other exception, or a crash, is a finding.
void fuzz(std::string_view bytes);
