#pragma once

namespace scn {

/// The life of a worker process: it runs the jobs that come over the inherited socket, until that closes.
/// Throws InputError if no supervisor started it.
[[noreturn]] void run_worker();

}  // namespace scn
