#pragma once

#include <stdexcept>

namespace scn {

/// The user's file or command line is at fault (exit code 2). The message names the place and the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace scn
