#include <gtest/gtest.h>

#include <fstream>

#include "runtime/process/tool_output.hpp"
#include "runtime/reproduce/folder.hpp"
#include "runtime/reproduce/mask.hpp"

namespace scn {
namespace {

using namespace std::chrono_literals;

TEST(HostMask, ReplacesWholeNamesInAnyCase) {
  HostMask mask({"gpu-17.lab.example", "vm"});
  EXPECT_EQ(mask("gpu-17:42:43 [0] on GPU-17.lab.example, not gpu-170"),
            "masked-host-1:42:43 [0] on masked-host-1, not gpu-170");
  EXPECT_EQ(mask("ncclDebug.vm.7 libnvml vm_1 vm"),
            "ncclDebug.masked-host-2.7 libnvml masked-host-2_1 masked-host-2");
}

TEST(HostMask, ReplacesAddressesButNotVersionsBusIdsOrCode) {
  HostMask mask({});
  EXPECT_EQ(mask("eth0:10.1.2.3<0> ib0:fe80::a:1%ib0<0> to 10.1.2.3."),
            "eth0:masked-address-1<0> ib0:masked-address-2%ib0<0> to masked-address-1.");
  const std::string plain =
      "lo:127.0.0.1<0> 580.65.06 2.28.9 00000000:3B:00.0 12:30:01 add::face std::vector";
  EXPECT_EQ(mask(plain), plain);
}

TEST(HostMask, FindsWhatFollowsAnEscape) {
  HostMask mask({"node9"});
  EXPECT_EQ(mask(R"("a\nnode9:1\t10.1.2.3\u0001node9" "\000node9" \node9 annode9)"),
            R"("a\nmasked-host-1:1\tmasked-address-1\u0001masked-host-1" "\000masked-host-1" )"
            R"(\masked-host-1 annode9)");
}

TEST(HostMask, LeavesNoPartOfAnAddressOrADomain) {
  HostMask mask({"node9"});
  EXPECT_EQ(mask("::ffff:10.1.2.3 log.10.1.2.4.77 10.1.2.4... 2001:db8::1:29400"),
            "masked-address-1 log.masked-address-2.77 masked-address-2... masked-address-3:29400");
  EXPECT_EQ(mask("node9.eu-1.corp.example:29400 node9.corp.example.77 node9.log node9."),
            "masked-host-1:29400 masked-host-1.77 masked-host-1.log masked-host-1.");
}

TEST(HostMask, CoversTheNamesOfLogs) {
  EXPECT_EQ(masked({{"logs/ncclDebug.node9.1", "node9:1:1"}}, {"node9"}),
            (Files{{"logs/ncclDebug.masked-host-1.1", "masked-host-1:1:1"}}));
}

TEST(ToolOutput, ReadsBothStreamsAndStopsAToolThatHangs) {
  EXPECT_EQ(tool_output({"sh", "-c", "echo a; echo b >&2"}, 60s), "a\nb\n");
  EXPECT_EQ(tool_output({"no-such-program"}, 60s), std::nullopt);
  EXPECT_EQ(tool_output({"sleep", "600"}, 50ms), "\n[sleep was stopped before it finished]\n");
}

TEST(DebugFiles, KeepsLogsAsTheyStoodAtTheHangAndCapsAFlood) {
  std::filesystem::path folder;
  {
    DebugFiles files;
    folder = std::filesystem::path(files.environment().at("NCCL_DEBUG_FILE")).parent_path();
    std::ofstream(folder / "quiet") << "stuck\n";
    std::ofstream(folder / "flood") << "start\n" << std::string(3U << 20U, 'x');
    files.saw_hang({});
    std::ofstream(folder / "quiet", std::ios::app) << "aborted\n";
    EXPECT_EQ(files.take(),
              (Files{{"logs/flood", "start\n[the rest is left out]\n"}, {"logs/quiet", "stuck\n"}}));
  }
  EXPECT_FALSE(std::filesystem::exists(folder));
}

}  // namespace
}  // namespace scn
