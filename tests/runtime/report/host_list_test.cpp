#include "runtime/report/fleet/host_list.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn {
namespace {

std::string expanded(std::string_view list) { return join(expand_host_list(list), " "); }

TEST(HostList, ExpandsAsSlurmDoes) {
  EXPECT_EQ(expanded("gpu[008-010,07],login"), "gpu008 gpu009 gpu010 gpu07 login");
  EXPECT_EQ(expanded("n[9-11]"), "n9 n10 n11");
  EXPECT_EQ(expanded("r[1-2]n[1-2]-ib"), "r1n1-ib r1n2-ib r2n1-ib r2n2-ib");
  EXPECT_EQ(expanded("a1\r\na2, a[1, 3]\n"), "a1 a2 a3");
}

TEST(HostList, RefusesWhatIsMalformedOrHuge) {
  for (const char* list :
       {"", " , ", "n[1", "n1]", "n[]", "n[a-b]", "n[3-1]", "n[1-]", "n[[1]]", "n[1-999999999]",
        "n[1-99999999999999999999]", "a[1-1000]b[1-1000]", "n;reboot", "ALL"}) {
    EXPECT_THROW(expand_host_list(list), InputError) << list;
  }
}

TEST(HostList, CompressesRunsOfNumbers) {
  EXPECT_EQ(compress_host_list({"n10", "n9", "login", "n12", "gpu002", "gpu001", "a1-ib"}),
            "a1-ib,gpu[001-002],login,n[9-10,12]");
}

TEST(HostList, ExpandingUndoesCompressing) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat
  constexpr std::array kStarts{"n", "r1n", "", "gpu-"};
  constexpr std::array kEnds{"", "-ib", ".x"};
  for (int round = 0; round < 200; ++round) {
    std::set<std::string> hosts{"n"};
    for (int i = 0; i < 40; ++i) {
      hosts.insert(strformat("{}{:0{}}{}", kStarts.at(random() % 4), random() % 14, 1 + random() % 3,
                             kEnds.at(random() % 3)));
    }
    const std::vector<std::string> again = expand_host_list(compress_host_list({hosts.begin(), hosts.end()}));
    EXPECT_EQ(std::set(again.begin(), again.end()), hosts);
  }
}

}  // namespace
}  // namespace scn
