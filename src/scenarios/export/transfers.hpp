#pragma once

#include "scenarios/export/resources.hpp"
#include "scenarios/program/warm_up.hpp"

namespace scn {

/// Writes the calls that move data. It decides by line of the scenario, so that ranks and rounds stay alike.
class TransferWriter {
 public:
  TransferWriter(const Program& program, ExportResources& resources);

  /// Whether transfer() leaves kPeerVariable in place of the step's peer.
  [[nodiscard]] bool leaves_peer_open(const Step& step) const;
  std::string transfer(int rank, const Step& step);
  std::string one_sided(int rank, const Step& step);
  std::string copy(const Step& step);
  /// The rank's part in its `nth` warm_up, in pieces that other ranks may share.
  std::vector<std::string> warm_up(int rank, std::size_t nth);

 private:
  [[nodiscard]] std::string peer_of(int rank, const Step& step) const;
  std::string kept_if_read(const Step& step, const std::string& buffer);
  /// The statement that comes first, if any; then the input and the output.
  std::array<std::string, 3> buffers_of(int rank, const Step& step);
  std::string grouped_and_awaited(const std::string& calls, bool grouped, CommId comm);
  std::string connect_pairs(int rank, CommId comm, const std::vector<std::string>& pairs);

  const Program& program_;
  ExportResources& resources_;
  std::vector<std::vector<WarmUpRound>> warm_ups_;
  std::set<std::uint32_t> relative_lines_;  ///< their peers lie at the same distances from every rank
  std::set<std::uint32_t> read_lines_;      ///< a later step reads their result
};

}  // namespace scn
