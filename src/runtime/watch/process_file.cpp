#include "runtime/watch/process_file.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "runtime/process/descriptor.hpp"
#include "scenarios/support/files.hpp"
#include "scenarios/support/host.hpp"
#include "scenarios/support/text.hpp"

namespace scn::watch {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

ProcessFile::ProcessFile(fs::path live, const fs::path& out, const recording::Stamp& stamp)
    : live_(std::move(live)), published_(out / (host_name() + '-' + live_.filename().string())) {
  const Descriptor file(open(live_.c_str(), O_RDWR | O_CLOEXEC));
  std::array<char, recording::kMagic.size()> magic{};
  if (::read(file.number(), magic.data(), magic.size()) < 0 || magic != recording::kMagic)
    throw InputError("the recording has no header yet");
  size_ = fs::file_size(live_);
  void* const mapping = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (mapping == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(), "cannot map a recording");
  header_ = static_cast<recording::Header*>(mapping);
  header_->stamp = stamp;
}

ProcessFile::~ProcessFile() {
  munmap(header_, size_);
  unlink(live_.c_str());
}

recording::Recording ProcessFile::read_live() const {
  return recording::parse_recording(published_, bytes());
}

recording::Recording ProcessFile::read() const {
  if (!before_abort_) return read_live();
  recording::Recording earlier = *before_abort_;
  earlier.header.stamp.ended = header_->stamp.ended;
  earlier.header.stamp.aborted = 1;
  earlier.gone = header_->stamp.ended != 0;
  return earlier;
}

void ProcessFile::observe(Duration elapsed, bool suspended) {
  recording::Stamp& stamp = header_->stamp;
  const auto has_aborted_since = [&](const recording::Recording& earlier) {
    return std::atomic_ref(header_->aborts).load() != earlier.header.aborts;
  };
  // An abort is counted before it has any effect, so the progress must be read first.
  const std::uint64_t progress = recording::progress_of(bytes());
  const bool aborted = stalled_ && has_aborted_since(*stalled_);
  if (aborted && !before_abort_) {
    before_abort_ = stalled_;
    // The wait lasted until the last look, which may be later than the last full read.
    before_abort_->header.stamp = stamp;
  }
  // A suspended process waits for nobody, so its clocks stop once it is at rest.
  if (!suspended || quiet() < recording::kAtRest) {
    stamp.time = recording::wall_time();
    stamp.quiet += elapsed.count();
  }
  const bool went_on = progress != stamp.progress || aborted;
  if (went_on) {
    stamp.quiet = 0;
    stamp.progress = progress;
    stalled_.reset();
    next_read_ = {};
  }
  if (went_on || suspended != (stamp.suspended != 0)) {
    stamp.suspended = suspended ? 1 : 0;
    next_copy_ = {};
    if (shown_ == Published::copy) shown_ = Published::outdated_copy;
  }
  if (quiet() >= std::max(next_read_, recording::kAtRest)) {
    next_read_ = quiet() + 250ms;
    recording::Recording now = read_live();
    hides_nccl_ = now.hides_nccl();
    if (!has_aborted_since(now)) stalled_ = now.is_held_up() ? std::optional(std::move(now)) : std::nullopt;
  }
  // The process has gone on to a new communicator, or it is held up anew, perhaps in the abort itself.
  const Duration longer_than_abort = std::min<Duration>(5s, Duration(stamp.timeout));
  if (before_abort_ && (header_->comms.count != before_abort_->header.comms.count ||
                        (stalled_ && quiet() >= longer_than_abort)))
    before_abort_.reset();
}

void ProcessFile::mark_ended() {
  header_->stamp.ended = 1;
  stalled_.reset();
}

void ProcessFile::publish(bool now) {
  // A process that waits for nobody matters only to a verdict that is given at the timeout.
  const Duration timeout(header_->stamp.timeout);
  const Duration first_copy = header_->stamp.suspended != 0 ? recording::kAtRest
                              : stalled_                    ? std::min<Duration>(1s, timeout)
                                                            : timeout / 2;
  const bool due =
      before_abort_ ? shown_ != Published::copy_before_abort : quiet() >= std::max(first_copy, next_copy_);
  const fs::path hidden = published_.parent_path() / ('.' + published_.filename().string());
  if (now || due) {
    // A shared file system gets few writes, and one of them at the timeout.
    next_copy_ = quiet() + std::clamp<Duration>(quiet() / 2, 1s, std::max<Duration>(1s, timeout / 4));
    if (quiet() < timeout) next_copy_ = std::min(next_copy_, timeout);
    shown_ = before_abort_ ? Published::copy_before_abort : Published::copy;
    write_file(hidden, serialise(read()));
  } else if (shown_ == Published::nothing || shown_ == Published::outdated_copy ||
             (shown_ == Published::copy_before_abort && !before_abort_)) {
    shown_ = Published::link;
    // Some file systems have no links. Without one, `analyze` only has to wait for the copy.
    if (symlink(live_.c_str(), hidden.c_str()) != 0) return withdraw();
  } else {
    return;
  }
  fs::rename(hidden, published_);
}

void ProcessFile::withdraw() const { unlink(published_.c_str()); }

}  // namespace scn::watch
