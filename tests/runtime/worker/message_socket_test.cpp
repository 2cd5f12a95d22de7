#include "runtime/worker/message_socket.hpp"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include "runtime/worker/messages.hpp"
#include "scenarios/language/print.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {
namespace {

TEST(MessageSocket, CarriesAMessageLargerThanTheSocketWithoutBlocking) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  std::optional<MessageSocket> sender(std::in_place, Descriptor(ends[0]));
  MessageSocket receiver{Descriptor(ends[1])};
  const Assignment assignment{.name = std::string(4U << 20U, '\xff'), .rank_devices = {{3, 7}}};
  sender->send(wire::encode(assignment));
  sender->send("next");
  EXPECT_FALSE(sender->flush());

  std::vector<std::string> received;
  while (received.size() < 2) {
    sender->flush();
    if (auto message = receiver.receive()) received.push_back(*message);
  }
  const auto copy = wire::decode<Assignment>(received[0]);
  EXPECT_TRUE(copy.name == assignment.name && copy.rank_devices == assignment.rank_devices);
  EXPECT_EQ(received[1], "next");

  sender.reset();
  EXPECT_FALSE(receiver.receive());
  EXPECT_TRUE(receiver.closed());
}

TEST(Wire, CarriesAWholeProgramInFewBytes) {
  const Program program = expand(
      case_from_text(
          "t",
          "ranks 64\nenv NCCL_ALGO=Ring\ncomm back ranks=3,1 blocking=no\nstream side blocking\nrank all:\n"
          "comm_split half color=rank%2\nevent_record done stream=side\nrepeat 500\n"
          "all_reduce count=7 comm=half type=int8 in_place=yes\nend\nrank 1,3:\nsend to=next count=1 "
          "comm=back\n"),
      64);
  const PackedProgram packed = pack(program);
  const Program copy = unpack(packed);
  EXPECT_EQ(print_scenario(copy, {}), print_scenario(program, {}));
  EXPECT_EQ(copy.comms[1].local_rank(1), 1);
  EXPECT_EQ(copy.steps_of(63).at(2).line, 9U);
  EXPECT_LT(packed.bytes.size(), packed.size / 5);
}

TEST(Wire, RefusesAMessageThatWasCut) {
  const std::string bytes = wire::encode(Assignment{.name = "cut"});
  EXPECT_THROW(wire::decode<Assignment>(bytes.substr(0, bytes.size() - 1)), std::runtime_error);
}

}  // namespace
}  // namespace scn
