#include "runtime/worker/message_socket.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "runtime/worker/wire.hpp"

namespace scn {

void MessageSocket::send(const std::string& message) {
  wire::put(outgoing_, message);
  flush();
}

bool MessageSocket::flush() {
  while (!outgoing_.empty()) {
    const auto sent = ::send(descriptor(), outgoing_.data(), outgoing_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    outgoing_.erase(0, sent < 0 ? std::string::npos : static_cast<std::size_t>(sent));
  }
  return true;
}

std::optional<std::string> MessageSocket::receive() {
  std::array<char, 16384> block;
  while (!closed_) {
    const auto got = recv(descriptor(), block.data(), block.size(), MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) break;
    closed_ = got <= 0;
    if (!closed_) incoming_.append(block.data(), static_cast<std::size_t>(got));
  }
  constexpr std::size_t kHeader = sizeof(std::size_t);
  if (incoming_.size() < kHeader || incoming_.size() - kHeader < wire::decode<std::size_t>(incoming_))
    return {};
  auto message = wire::decode<std::string>(incoming_);
  incoming_.erase(0, kHeader + message.size());
  return message;
}

void MessageSocket::wait(short poll_events) const {
  pollfd entry{descriptor(), poll_events, 0};
  poll(&entry, 1, -1);
}

}  // namespace scn
