#include "runtime/worker/monitor.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "runtime/process/descriptor.hpp"

namespace scn {
namespace {

TEST(MonitorDeathTest, AWorkerRemovesTheSegmentsThatItHasMappedAndNoOthers) {
  const std::string mapped = strformat("/dev/shm/nccl-test-{}-mapped", getpid());
  const std::string foreign = strformat("/dev/shm/nccl-test-{}-foreign", getpid());
  const Descriptor file(open(mapped.c_str(), O_CREAT | O_RDWR, 0600));
  const Descriptor other(open(foreign.c_str(), O_CREAT | O_RDWR, 0600));
  if (file.number() < 0) GTEST_SKIP() << "/dev/shm is not writable";
  const auto map_and_end = [&] {
    if (mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.number(), 0) != MAP_FAILED) end_worker();
  };
  EXPECT_EXIT(map_and_end(), testing::ExitedWithCode(0), "");
  EXPECT_NE(unlink(mapped.c_str()), 0);
  EXPECT_EQ(unlink(foreign.c_str()), 0);
}

}  // namespace
}  // namespace scn
