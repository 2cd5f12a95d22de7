#include "mpi/mpi_cluster.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "cli/command.hpp"
#include "runtime/worker/barriers.hpp"

namespace scn {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kTag = 0;
constexpr unsigned kSecondsToStart = 300;
constexpr unsigned kSecondsToEnd = 45;  // longer than a supervisor waits for a worker to die

std::atomic<int> exit_code_on_alarm = static_cast<int>(Exit::tool_failed);

void give_up(int /*signal*/) {
  constexpr std::string_view kMessage = "nccl-scenarios: MPI did not start or end in time\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(exit_code_on_alarm);
}

void set_alarm(unsigned seconds) {
  (void)std::signal(SIGALRM, give_up);
  alarm(seconds);
}

void require(int result) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  throw ClusterError(strformat("MPI failed: {}", text.data()));
}

bool is_over(MPI_Request& request) {
  int over = 0;
  require(MPI_Test(&request, &over, MPI_STATUS_IGNORE));
  return over != 0;
}

template <class Condition>
bool holds_by(Clock::time_point deadline, Condition condition) {
  bool held = false;
  await([&] { return (held = condition()) || Clock::now() > deadline; });
  return held;
}

}  // namespace

MpiCluster::MpiCluster() {
  set_alarm(kSecondsToStart);
  MPI_Init(nullptr, nullptr);
  alarm(0);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm_rank(MPI_COMM_WORLD, &index_);
}

void MpiCluster::send(int to, std::string message) {
  Transfer& transfer = sends_.emplace_back(Transfer{std::move(message)});
  // A failure shows when the answer does not come.
  MPI_Isend(transfer.bytes.data(), static_cast<int>(transfer.bytes.size()), MPI_BYTE, to, kTag,
            MPI_COMM_WORLD, &transfer.request);
}

bool MpiCluster::all_sent() {
  sends_.remove_if([](Transfer& transfer) {
    int over = 0;
    return MPI_Test(&transfer.request, &over, MPI_STATUS_IGNORE) != MPI_SUCCESS || over != 0;
  });
  return sends_.empty();
}

std::string MpiCluster::receive(int from, Duration timeout) {
  // Others may have used up the caller's timeout, but this message may be here already.
  const auto deadline = Clock::now() + std::max<Duration>(timeout, std::chrono::milliseconds(100));
  const bool lost_before = std::exchange(lost_contact_, true);
  MPI_Status status;
  const auto announced = [&] {
    int found = 0;
    all_sent();
    require(MPI_Iprobe(from, kTag, MPI_COMM_WORLD, &found, &status));
    return found != 0;
  };
  const auto silence = [&] { return ClusterError(strformat("no word from MPI process {} in time", from)); };
  if (!holds_by(deadline, announced)) throw silence();
  int bytes = 0;
  require(MPI_Get_count(&status, MPI_BYTE, &bytes));
  Transfer& transfer = receives_.emplace_back(Transfer{std::string(static_cast<std::size_t>(bytes), '\0')});
  require(MPI_Irecv(transfer.bytes.data(), bytes, MPI_BYTE, from, kTag, MPI_COMM_WORLD, &transfer.request));
  if (!holds_by(deadline, [&] { return is_over(transfer.request); })) throw silence();
  lost_contact_ = lost_before;
  std::string message = std::move(transfer.bytes);
  receives_.pop_back();
  return message;
}

void MpiCluster::leave(int exit_code) {
  exit_code_on_alarm = lost_contact_ && exit_code == 0 ? static_cast<int>(Exit::tool_failed) : exit_code;
  set_alarm(kSecondsToEnd);
  if (lost_contact_) MPI_Abort(MPI_COMM_WORLD, exit_code_on_alarm);
  for (int other = 1; index_ == 0 && other < size_; ++other) send(other, {});
  if (index_ != 0) send(0, {});
  holds_by(Clock::now() + std::chrono::seconds(1), [&] { return all_sent(); });
  MPI_Finalize();
}

}  // namespace scn
