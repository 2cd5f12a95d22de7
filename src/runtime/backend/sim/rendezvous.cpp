#include "runtime/backend/sim/rendezvous.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <set>
#include <thread>

#include "runtime/backend/sim/errors.hpp"

namespace scn::sim {
namespace {

constexpr int kCancelCheckMilliseconds = 50;

/// One byte, with a descriptor if the rendezvous succeeded.
struct Reply {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};

  explicit Reply(bool with_file) {
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = with_file ? control.data() : nullptr;
    message.msg_controllen = with_file ? control.size() : 0;
  }
};

void reply(const Descriptor& guest, const Descriptor& file) {
  Reply answer(static_cast<bool>(file));
  if (cmsghdr* header = CMSG_FIRSTHDR(&answer.message)) {
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof(int));
    const int number = file.number();
    std::memcpy(CMSG_DATA(header), &number, sizeof number);
  }
  // A guest that has since left did arrive, so the others go on.
  if (::sendmsg(guest.number(), &answer.message, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET) {
    fail_with_errno("sendmsg");
  }
}

bool is_own_user(const Descriptor& peer) {
  ucred credentials{};
  socklen_t length = sizeof credentials;
  return ::getsockopt(peer.number(), SOL_SOCKET, SO_PEERCRED, &credentials, &length) == 0 &&
         credentials.uid == ::geteuid();
}

[[noreturn]] void fail_to_agree() {
  fail("the callers disagree on the number of ranks, or two have one rank");
}

/// The first to arrive binds the name and is the host; the others are its guests.
class Rendezvous {
 public:
  Rendezvous(const std::string& name, Membership membership, const std::atomic<bool>& cancelled)
      : membership_(membership), cancelled_(cancelled) {
    address_.sun_family = AF_UNIX;
    const std::string path =
        strformat("nccl-scenarios-sim-{}-{:x}", ::geteuid(), std::hash<std::string>{}(name));
    path.copy(&address_.sun_path[1], sizeof address_.sun_path - 1);
  }

  /// Nothing if the host was not listening yet, or has left.
  Descriptor attend(std::size_t bytes) {
    check_cancelled();
    Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    if (!socket) fail_with_errno("socket");
    const auto* address = reinterpret_cast<const sockaddr*>(&address_);
    if (::bind(socket.number(), address, sizeof address_) == 0) return host(std::move(socket), bytes);
    if (errno != EADDRINUSE) fail_with_errno("bind");
    return ::connect(socket.number(), address, sizeof address_) == 0 ? visit(socket) : Descriptor();
  }

 private:
  Descriptor host(Descriptor listener, std::size_t bytes) {
    if (::listen(listener.number(), SOMAXCONN) != 0) fail_with_errno("listen");
    std::vector<Descriptor> guests;
    const bool agreed = gather(listener, guests);
    // A child between fork and exec may hold a copy, which would go on accepting after a mere close.
    ::shutdown(listener.number(), SHUT_RDWR);
    listener = Descriptor();
    Descriptor file(agreed ? ::memfd_create("nccl-scenarios-sim", MFD_CLOEXEC) : -1);
    if (agreed && (!file || ::ftruncate(file.number(), static_cast<off_t>(bytes)) != 0))
      fail_with_errno("memfd");
    for (const Descriptor& guest : guests) reply(guest, file);
    if (!agreed) fail_to_agree();
    return file;
  }

  bool gather(const Descriptor& listener, std::vector<Descriptor>& guests) {
    std::set<int> present{membership_.rank};
    while (std::ssize(present) < membership_.ranks) {
      await(listener);
      Descriptor guest(::accept4(listener.number(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!guest) fail_with_errno("accept");
      if (!is_own_user(guest)) continue;
      await(guest);
      Membership theirs;
      if (::recv(guest.number(), &theirs, sizeof theirs, 0) != sizeof theirs) continue;
      guests.push_back(std::move(guest));
      if (theirs.ranks != membership_.ranks || !present.insert(theirs.rank).second) return false;
    }
    return true;
  }

  Descriptor visit(const Descriptor& socket) {
    if (!is_own_user(socket)) fail("another user holds this communicator's name");
    if (::send(socket.number(), &membership_, sizeof membership_, MSG_NOSIGNAL) < 0) return {};
    await(socket);
    Reply answer(true);
    if (::recvmsg(socket.number(), &answer.message, MSG_CMSG_CLOEXEC) <= 0) return {};
    if ((answer.message.msg_flags & MSG_CTRUNC) != 0) fail("too many open files");
    const cmsghdr* header = CMSG_FIRSTHDR(&answer.message);
    if (header == nullptr) fail_to_agree();
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header), sizeof number);
    return Descriptor(number);
  }

  void await(const Descriptor& socket) const {
    pollfd request{socket.number(), POLLIN, 0};
    while (::poll(&request, 1, kCancelCheckMilliseconds) <= 0) check_cancelled();
  }

  void check_cancelled() const {
    if (cancelled_) fail("the communicator was aborted while it waited for its ranks");
  }

  sockaddr_un address_{};
  Membership membership_;
  const std::atomic<bool>& cancelled_;
};

}  // namespace

Descriptor meet(const std::string& name, Membership membership, std::size_t bytes,
                const std::atomic<bool>& cancelled) {
  Rendezvous rendezvous(name, membership, cancelled);
  for (;;) {
    if (Descriptor file = rendezvous.attend(bytes)) return file;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

}  // namespace scn::sim
