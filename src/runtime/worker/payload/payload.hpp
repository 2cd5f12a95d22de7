#pragma once

#include <memory>
#include <string>

#include "runtime/backend/backend.hpp"

namespace scn {

struct WrongData {
  int rank = 0;
  StepIndex step = kNoStep;
  std::uint64_t index = 0;
  std::string expected;
  std::string actual;
  std::uint64_t wrong = 0;  ///< elements of this step
};

/// Where a step reads and writes.
struct Buffers {
  const void* input = nullptr;
  void* output = nullptr;
};

struct MemoryNeed {
  std::uint64_t device = 0;
  std::uint64_t pinned = 0;
  std::uint64_t pageable = 0;
};

/// The buffers of every step of a program, the inputs that they get and the results that they must hold.
/// Const methods may be called from every rank's thread at once.
class Payload {
 public:
  /// Blocks of at least need(rank) bytes, which the caller owns and may reuse for the next case.
  struct Arenas {
    void* device = nullptr;
    void* pinned = nullptr;
    void* pageable = nullptr;
  };

  /// `seed` must differ between cases on a worker, so that a stale result never passes, and agree on all
  /// ranks. The program must outlive the payload.
  Payload(const Program& program, std::uint64_t seed);
  ~Payload();

  /// The start of the GPU arena that a window_register covers, on any rank.
  struct Window {
    std::uint64_t bytes = 0;
    bool symmetric = false;
  };
  /// One-sided calls need a symmetric window. So it leaves out the other buffers if these are not symmetric.
  [[nodiscard]] Window window() const;
  [[nodiscard]] MemoryNeed need(int rank) const;
  /// For a step that has any. A captured step and its replays share buffers.
  [[nodiscard]] Buffers buffers(int rank, StepIndex step, const Arenas& arenas) const;
  /// Where a put's data belongs in its peer's GPU arena, in bytes.
  [[nodiscard]] std::uint64_t destination(int rank, StepIndex put) const;
  /// Before the first step: writes the inputs and poisons the outputs.
  void prepare(int rank, Device& device, StreamHandle stream, const Arenas& arenas) const;
  /// After the last step. Work on a communicator that was aborted has no defined result, and is left out.
  [[nodiscard]] std::vector<WrongData> verify(int rank, Device& device, StreamHandle stream,
                                              const Arenas& arenas) const;

 private:
  /// Whether the buffers of every collective lie at the same offsets on all of its ranks.
  [[nodiscard]] bool is_symmetric() const;

  struct Plan;
  std::unique_ptr<const Plan> plan_;
};

}  // namespace scn
