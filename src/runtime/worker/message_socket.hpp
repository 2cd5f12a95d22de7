#pragma once

#include <optional>
#include <string>

#include "runtime/process/descriptor.hpp"

namespace scn {

/// Sends and receives whole messages over a stream socket. Only wait() blocks. It is not thread-safe.
class MessageSocket {
 public:
  explicit MessageSocket(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  /// Sends what the socket takes now; flush() sends the rest.
  void send(const std::string& message);
  /// True once nothing is left to send, or nobody to send it to.
  bool flush();
  std::optional<std::string> receive();
  void wait(short poll_events) const;

  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] int descriptor() const { return socket_.number(); }

 private:
  Descriptor socket_;
  std::string outgoing_;
  std::string incoming_;
  bool closed_ = false;
};

}  // namespace scn
