#include "runtime/worker/channel.hpp"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include "runtime/worker/messages.hpp"

namespace scn {
namespace {

TEST(Channel, CarriesAJobLargerThanTheSocketWithoutBlocking) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  std::optional<Channel> sender(std::in_place, Descriptor(ends[0]));
  Channel receiver{Descriptor(ends[1])};
  const Job job{
      .text = std::string(4U << 20U, '\xff'), .bindings = {{"a", "1"}, {"b", ""}}, .seats = {{3, 7}}};
  sender->send(wire::encode(job));
  sender->send("next");
  EXPECT_FALSE(sender->flush());

  std::vector<std::string> received;
  while (received.size() < 2) {
    sender->flush();
    if (auto message = receiver.receive()) received.push_back(*message);
  }
  const auto copy = wire::decode<Job>(received[0]);
  EXPECT_TRUE(copy.text == job.text && copy.bindings == job.bindings && copy.seats == job.seats);
  EXPECT_EQ(received[1], "next");

  sender.reset();
  EXPECT_FALSE(receiver.receive());
  EXPECT_TRUE(receiver.closed());
}

TEST(Wire, RefusesAMessageThatWasCut) {
  const std::string bytes = wire::encode(Job{.name = "cut"});
  EXPECT_THROW(wire::decode<Job>(bytes.substr(0, bytes.size() - 1)), std::runtime_error);
}

}  // namespace
}  // namespace scn
