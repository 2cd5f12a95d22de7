#include "scenarios/export/fold.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "scenarios/export/text.hpp"
#include "scenarios/support/repetition.hpp"

namespace scn {
namespace {

struct Block {
  std::string text;
  std::uint32_t line = 0;
  bool operator==(const Block&) const = default;
};

std::string text_of(const CodeStatement& statement, bool in_peer_loop) {
  std::string code = statement.code;
  if (statement.peer && !in_peer_loop) {
    const std::size_t at =
        std::min(code.find(strformat(" {},", kPeerVariable)), code.find(strformat("({},", kPeerVariable)));
    code.replace(at + 1, kPeerVariable.size(), std::to_string(*statement.peer));
  }
  return (statement.comment.empty() ? "" : comment_line(statement.comment)) +
         (code.empty() ? "" : code + '\n');
}

/// The peers of the rounds that open `rest`, if each round is `period` statements about one further peer.
std::vector<int> peer_rounds(std::span<const CodeStatement> rest, std::size_t period) {
  std::vector<int> peers;
  for (std::size_t start = 0; start + period <= rest.size(); start += period) {
    const auto round = rest.subspan(start, period);
    std::optional<int> peer;
    for (const CodeStatement& statement : round) peer = peer ? peer : statement.peer;
    const auto alike = [&](const CodeStatement& first, const CodeStatement& later) {
      return later.peer.has_value() == first.peer.has_value() && (!later.peer || later.peer == peer) &&
             later.code == first.code && later.comment == first.comment;
    };
    const auto body = rest.first(period);
    if (!peer || (!peers.empty() && *peer <= peers.back())) break;
    if (!std::equal(body.begin(), body.end(), round.begin(), alike)) break;
    peers.push_back(*peer);
  }
  return peers;
}

std::string peer_loop(const std::vector<int>& peers, const std::string& body, int rank, int ranks) {
  std::vector<int> everyone(static_cast<std::size_t>(ranks));
  std::iota(everyone.begin(), everyone.end(), 0);
  const std::string over_everyone = "for (int peer = 0; peer < kRanks; ++peer)";
  if (peers == everyone) return braced(over_everyone, body);
  std::erase(everyone, rank);
  if (peers == everyone) return braced(over_everyone, "if (peer == rank) continue;\n" + body);
  return braced(strformat("for (int peer : {{{}}})", listed(peers)), body);
}

std::vector<Block> fold_peers(std::span<const CodeStatement> rest, int rank, int ranks) {
  constexpr std::size_t kLongestRound = 8;
  std::vector<Block> blocks;
  while (!rest.empty()) {
    std::size_t period = 0;
    std::vector<int> peers;
    while (peers.size() < 2 && period < kLongestRound) peers = peer_rounds(rest, ++period);
    const bool loops = peers.size() >= 2;
    std::string text;
    for (const CodeStatement& statement : rest.first(loops ? period : 1)) text += text_of(statement, loops);
    blocks.push_back({loops ? peer_loop(peers, text, rank, ranks) : text, rest.front().line});
    rest = rest.subspan(loops ? period * peers.size() : 1);
  }
  return blocks;
}

std::string joined(const std::vector<Block>& blocks) {
  std::string text;
  for (const Block& block : blocks) text += block.text;
  return text;
}

std::vector<Block> fold_repeats(std::span<const Block> rest) {
  std::vector<Block> blocks;
  while (!rest.empty()) {
    const auto [period, rounds] = best_repetition(rest);
    blocks.push_back(rest.front());
    if (rounds > 1) {
      blocks.back().text =
          braced(strformat("for (int i = 0; i < {}; ++i)", rounds), joined(fold_repeats(rest.first(period))));
    }
    rest = rest.subspan(period * rounds);
  }
  return blocks;
}

std::string condition_for(const std::vector<int>& chosen, int ranks) {
  const auto count = static_cast<int>(chosen.size());
  const int first = chosen.front();
  const int last = chosen.back();
  if (count > 1 && last - first + 1 == count) {
    if (first == 0) return strformat("rank <= {}", last);
    return last == ranks - 1 ? strformat("rank >= {}", first)
                             : strformat("rank >= {} && rank <= {}", first, last);
  }
  const auto same_parity = [&](int rank) { return rank % 2 == first % 2; };
  if (count > 1 && count == (ranks + 1 - first % 2) / 2 && std::ranges::all_of(chosen, same_parity)) {
    return strformat("rank % 2 == {}", first % 2);
  }
  if (count > 1 && count == ranks - 1) {
    return strformat("rank != {}",
                     ranks * (ranks - 1) / 2 - std::accumulate(chosen.begin(), chosen.end(), 0));
  }
  return "rank == " + listed(chosen, " || rank == ");
}

/// Takes the earliest block off each rank that is about to run it, and says which ranks those are.
std::pair<std::string, std::vector<int>> take_earliest(std::vector<std::span<const Block>>& rests) {
  const Block* earliest = nullptr;
  for (const auto& rest : rests) {
    if (!rest.empty() && (earliest == nullptr || rest.front().line < earliest->line))
      earliest = &rest.front();
  }
  if (earliest == nullptr) return {};
  std::vector<int> takers;
  for (std::size_t rank = 0; rank < rests.size(); ++rank) {
    if (rests[rank].empty() || rests[rank].front() != *earliest) continue;
    takers.push_back(static_cast<int>(rank));
    rests[rank] = rests[rank].subspan(1);
  }
  return {earliest->text, takers};
}

}  // namespace

std::string fold_thread(const std::vector<CodeStatement>& statements, int rank, int ranks) {
  return joined(fold_repeats(fold_peers(statements, rank, ranks)));
}

std::string fold_ranks(const std::vector<std::vector<CodeStatement>>& by_rank) {
  const auto ranks = static_cast<int>(by_rank.size());
  // Ranks with equal text share one list, even if the scenario gives them different lines.
  std::map<std::string, std::vector<Block>> distinct;
  std::vector<std::span<const Block>> rests;
  for (const auto& statements : by_rank) {
    const std::vector<Block> blocks =
        fold_repeats(fold_peers(statements, static_cast<int>(rests.size()), ranks));
    rests.emplace_back(distinct.try_emplace(joined(blocks), blocks).first->second);
  }
  std::string text;
  for (auto next = take_earliest(rests); !next.second.empty();) {
    const std::vector<int> takers = next.second;
    std::string body;
    for (; next.second == takers; next = take_earliest(rests)) body += next.first;
    text +=
        takers.size() == by_rank.size() ? body : braced("if (" + condition_for(takers, ranks) + ")", body);
  }
  return text;
}

}  // namespace scn
