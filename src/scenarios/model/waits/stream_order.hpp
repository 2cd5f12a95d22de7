#pragma once

#include <map>

#include "scenarios/model/waits/analysis.hpp"

namespace scn {

/// The work that one thread has put on its rank's streams, and what new work must wait for.
/// A helper thread starts with a copy of the main thread's.
class StreamOrder {
 public:
  StreamOrder(Analysis& analysis, int rank);

  /// Any step that occupies a stream, except a transfer.
  void queue(Call call);
  /// The transfers of one group, by communicator. Collectives come before sends and receives.
  void queue_group(std::span<const Call> transfers);

  void wait_for_stream(Node waiter, StreamId stream);
  void wait_for_gpu(Node waiter, Rule rule, bool certain);
  /// For the streams on which this thread has put work.
  void wait_for_own_streams(Node waiter);
  void wait_for_event(Node waiter, ObjectId event);
  [[nodiscard]] Node latest_on(CommId comm) const;

  [[nodiscard]] StreamOrder for_helper() const;
  /// The helper has ended, and with it all of its work.
  void join(const StreamOrder& helper);

 private:
  struct Lane {
    Node tail = kNoNode;
    std::vector<Node> queued;  ///< since it was last known to be empty
    bool used = false;
  };
  struct Event {
    Node record;
    bool own;
  };

  void follow(Node start, StreamId stream, Rule rule);
  void follow_legacy(Node waiter, StreamId stream, bool certain);
  void append(Call call, StreamId stream, Node end);
  Node queue_comm(std::span<const Call> calls, Node earlier_in_group);
  Node all_finished(std::span<const Call> calls);

  Analysis* analysis_;
  WaitGraph* graph_;
  std::vector<Lane> lanes_;
  std::map<CommId, Node> comms_;
  std::map<CommId, Node> families_;  ///< the latest launch, by resource_owner()
  std::map<ObjectId, Event> events_;
  Node latest_nccl_ = kNoNode;
  Node latest_ = kNoNode;
  bool shares_queues_ = false;
  std::vector<Node> ends_;  ///< scratch for queue_group, by stream
};

}  // namespace scn
