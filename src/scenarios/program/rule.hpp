#pragma once

#include <cstdint>

namespace scn {

/// Why one thing waits for another, or why a call is wrong.
/// model/graph/rules.cpp has a row for each, in this order.
enum class Rule : std::uint8_t {
  // clang-format off
  program_order, launch, same_launch, stream_order, stream_sync, comm_order, poll, collective, recv, event,
  joined_streams, barrier, thread_join, legacy_stream, flag, own_work, init, split, connect_peer, graph, launch_blocking,
  one_thread, rooted, send, handshake, connect_collective, window, signal, first_signal, lock, watchdog, connect_order, overlap, group_order, hardware_queue, launch_queue,
  relaunch, group_launch_mode, driver_lock, pageable_copy, allocation, free, free_host, init_sync, window_sync, split_share, close_peers,
  close_sync, peer_aborted, lazy_load, shared_stream, sharing_sync, sharing_legacy, sharing_copy, sharing_relaunch,
  sharing_capture, sharing_stack, sharing_blocking, different_collective, different_count, different_type, different_operator, different_root,
  different_capture, different_grouping, different_message, crossed_peer_queue, facing_connections, stale_read,
  other_payload, different_setting, crossed_sharing, early_deregistration, background_launch, unpolled, open_group, shared_comm, lock_order, mixed_graphs, shared_event, beside_capture, mixed_group,
  lone_average, concurrent_launches,
  concurrent_init, too_large, bad_peer, lone_self_send, unopened_group, call_in_capture,
  // clang-format on
  count_of_rules,
};

}  // namespace scn
