#include "scenarios/evidence/log_comms.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

namespace scn::evidence {
namespace {

/// Ids repeat under NCCL_COMM_ID, and before 2.24 nothing numbers the splits of a parent. Counting a parent's
/// children is exact unless some rank stayed out of a split, which logs nothing; so both ways are tried.
enum class Repeats : std::uint8_t { by_child_of_parent, by_equal_name };

class Joiner {
 public:
  Joiner(const std::deque<LoggedProcess>& processes, Repeats repeats) : repeats_(repeats) {
    for (const LoggedProcess& process : processes) {
      name_comms(process);
      find_seats(process);
    }
  }

  /// Empty and doubly claimed places.
  [[nodiscard]] std::size_t defects() const { return places_ - filled_ + clashes_; }
  LoggedComms take() && { return std::move(joined_); }

 private:
  using Name = std::tuple<std::uint64_t, int, std::int64_t, std::int64_t, int>;

  void name_comms(const LoggedProcess& process) {
    std::vector<int>& comm_of = joined_.comm_of.emplace_back();
    std::map<std::tuple<Name, int, int>, int> equal_names;
    std::map<int, int> children;
    for (const Endpoint& endpoint : process.endpoints) {
      const InitFields& init = endpoint.init;
      const bool child = endpoint.parent >= 0;
      const int parent = child ? comm_of[static_cast<std::size_t>(endpoint.parent)] : -1;
      const Name name = init.id ? Name(*init.id, -1, 0, 0, init.size)
                                : Name(0, parent, init.child_count, init.color, init.size);
      int repeat = equal_names[{name, endpoint.parent, child ? 0 : init.rank}]++;
      if (child && init.child_count == 0 && repeats_ == Repeats::by_child_of_parent) {
        repeat = children[endpoint.parent]++;
      }
      const auto [entry, fresh] = known_.try_emplace({name, repeat}, static_cast<int>(joined_.comms.size()));
      if (fresh) add_comm(init, comm_of.size());
      LoggedComm& comm = joined_.comms[static_cast<std::size_t>(entry->second)];
      comm.met = comm.met || endpoint.met;
      comm.ready = comm.ready || endpoint.ready();
      comm_of.push_back(entry->second);
    }
  }

  void add_comm(const InitFields& init, std::size_t age) {
    places_ += static_cast<std::size_t>(init.size);
    if (joined_.comms.size() == limits::kEvidenceComms || places_ > limits::kMemberships) {
      throw InputError(strformat("the logs are over the limit of {} communicators with {} members in all",
                                 limits::kEvidenceComms, limits::kMemberships));
    }
    joined_.comms.push_back(
        {init.id ? strformat("commId {:#x}", *init.id) : strformat("a split, colour {}", init.color),
         std::vector<int>(static_cast<std::size_t>(init.size), LoggedComm::kUnseen), age});
  }

  /// Ranks that share a device are told apart by their parent, their thread or their number, in that order.
  void find_seats(const LoggedProcess& process) {
    const std::size_t number = joined_.seat_of.size();
    const std::vector<int>& comm_of = joined_.comm_of[number];
    std::vector<int>& seat_of = joined_.seat_of.emplace_back();
    std::map<std::pair<int, int>, int> on_device;
    std::map<std::pair<int, std::uint64_t>, int> on_thread;
    std::set<int> shared;
    for (std::size_t i = 0; i < comm_of.size(); ++i) {
      const Endpoint& endpoint = process.endpoints[i];
      ++on_thread[{comm_of[i], endpoint.thread}];
      const bool again = ++on_device[{comm_of[i], endpoint.init.device}] > 1;
      if (again && endpoint.parent < 0) shared.insert(endpoint.init.device);
    }
    std::map<std::tuple<int, std::uint64_t, int, int>, int> seats;  // by device, then thread or rank and size
    for (std::size_t i = 0; i < comm_of.size(); ++i) {
      const Endpoint& endpoint = process.endpoints[i];
      const InitFields& init = endpoint.init;
      const bool shares = shared.contains(init.device);
      const auto by_number =
          shares ? std::tuple(init.device, 0UL, init.rank, init.size) : std::tuple(init.device, 0UL, 0, 0);
      const bool own_thread = shares && on_thread[{comm_of[i], endpoint.thread}] == 1;
      const auto by_thread = own_thread ? std::tuple(init.device, endpoint.thread, 0, 0) : by_number;
      const auto found = seats.contains(by_thread) ? seats.find(by_thread) : seats.find(by_number);
      int seat = found == seats.end() ? -1 : found->second;
      if (endpoint.parent >= 0) seat = seat_of[static_cast<std::size_t>(endpoint.parent)];
      if (seat < 0) {
        seat = static_cast<int>(joined_.seats.size());
        joined_.seats.push_back({number, i, shares});
      }
      seats.emplace(by_number, seat);
      seats.emplace(by_thread, seat);
      seat_of.push_back(seat);
      occupy(comm_of[i], init.rank, seat);
    }
  }

  void occupy(int comm, int rank, int seat) {
    int& place = joined_.comms[static_cast<std::size_t>(comm)].seats[static_cast<std::size_t>(rank)];
    if (place != LoggedComm::kUnseen || !seated_.emplace(comm, seat).second) {
      joined_.ambiguous = true;
      ++clashes_;
      return;
    }
    place = seat;
    ++filled_;
  }

  Repeats repeats_;
  LoggedComms joined_;
  std::map<std::pair<Name, int>, int> known_;
  std::set<std::pair<int, int>> seated_;
  std::size_t places_ = 0;
  std::size_t filled_ = 0;
  std::size_t clashes_ = 0;
};

/// Seats that communicators link, directly or not.
std::vector<std::vector<int>> linked_seats(const LoggedComms& joined) {
  std::vector<int> leader(joined.seats.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](int seat) {
    const auto up = [&](int from) -> int& { return leader[static_cast<std::size_t>(from)]; };
    while (up(seat) != seat) seat = up(seat) = up(up(seat));
    return seat;
  };
  for (const LoggedComm& comm : joined.comms) {
    const int last = *std::max_element(comm.seats.begin(), comm.seats.end());
    for (const int seat : comm.seats) {
      if (seat != LoggedComm::kUnseen) leader[static_cast<std::size_t>(find(seat))] = find(last);
    }
  }
  std::map<int, std::size_t> set_of;
  std::vector<std::vector<int>> sets;
  for (int seat = 0; seat < static_cast<int>(leader.size()); ++seat) {
    const auto [entry, fresh] = set_of.try_emplace(find(seat), sets.size());
    if (fresh) sets.emplace_back();
    sets[entry->second].push_back(seat);
  }
  return sets;
}

}  // namespace

LoggedComms join_endpoints(const std::deque<LoggedProcess>& processes) {
  Joiner first(processes, Repeats::by_child_of_parent);
  if (first.defects() == 0) return std::move(first).take();
  Joiner second(processes, Repeats::by_equal_name);
  return std::move(second.defects() < first.defects() ? second : first).take();
}

std::vector<std::vector<int>> seats_by_run(const std::deque<LoggedProcess>& processes,
                                           const LoggedComms& joined) {
  using Gpu = std::tuple<std::string_view, std::uint64_t, int>;
  std::vector<std::vector<int>> runs;
  std::set<Gpu> busy;
  for (const std::vector<int>& seats : linked_seats(joined)) {
    std::set<Gpu> gpus;
    for (const int number : seats) {
      const Seat& seat = joined.seats[static_cast<std::size_t>(number)];
      const InitFields& init = processes[seat.process].endpoints[seat.first_endpoint].init;
      gpus.emplace(processes[seat.process].host, init.bus, init.device);
    }
    // Where ranks share GPUs, a GPU in use says nothing.
    const bool exclusive = gpus.size() == seats.size() && seats.size() > 1;
    const bool reused =
        std::any_of(gpus.begin(), gpus.end(), [&](const Gpu& gpu) { return busy.contains(gpu); });
    if (runs.empty() || (exclusive && reused)) {
      runs.emplace_back();
      busy.clear();
    }
    busy.merge(gpus);
    runs.back().insert(runs.back().end(), seats.begin(), seats.end());
  }
  return runs;
}

}  // namespace scn::evidence
