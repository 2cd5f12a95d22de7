#include "runtime/backend/nccl/load_library.hpp"

#include <gtest/gtest.h>

#include <cstddef>
#include <filesystem>

#include "scenarios/support/input_error.hpp"

#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

namespace scn::nccl {
namespace {

template <class Error, class Call>
std::string message_of(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string refusal_of(const std::string& path) {
  return message_of<InputError>([&] { make_nccl_backend({.nccl_path = path}); });
}

template <class Call>
std::optional<CallError::Kind> failure_of(Call call) {
  try {
    call();
  } catch (const CallError& error) {
    return error.kind();
  }
  return std::nullopt;
}

TEST(Library, RefusesWhatIsNotAUsableNccl) {
  EXPECT_NE(refusal_of("/absent/libnccl.so.2").find("/absent/libnccl.so.2: cannot open"), std::string::npos);
  EXPECT_NE(refusal_of("CMakeLists.txt").find("invalid ELF header"), std::string::npos);
  EXPECT_EQ(message_of<InputError>([] { const Library library("libm.so.6"); }),
            "libm.so.6 is not NCCL: it has no working ncclGetVersion");
  setenv("STAND_IN_VERSION", "2708", 1);
  EXPECT_TRUE(refusal_of(STAND_IN_NCCL).ends_with("is NCCL 2.7.8; 2.17 or later is needed"));
  unsetenv("STAND_IN_VERSION");
}

TEST(Library, KnowsItsFileAndVersionAndWhatItLacks) {
  const auto library = load_library(std::filesystem::relative(STAND_IN_NCCL));
  EXPECT_EQ(library->path(), std::filesystem::canonical(STAND_IN_NCCL));
  EXPECT_EQ(library->version(), 22203);
  const auto finalize = [&] { library->finalize({}); };
  EXPECT_EQ(failure_of(finalize), CallError::Kind::unsupported);
  EXPECT_EQ(message_of<CallError>(finalize), "NCCL 2.22.3 has no ncclCommFinalize");
}

TEST(Library, TellsKindsOfFailureApart) {
  const auto library = load_library(STAND_IN_NCCL);
  const auto failure = [&](const char* result, const char* warning) {
    setenv("STAND_IN_RESULT", result, 1);
    setenv("STAND_IN_WARNING", warning, 1);
    return failure_of(library->group_end);
  };
  EXPECT_EQ(failure("0", "old news"), std::nullopt);
  EXPECT_EQ(failure("7", ""), std::nullopt);
  EXPECT_EQ(failure("4", "FP8 reduction support begins with sm90 capable devices."),
            CallError::Kind::unsupported);
  setenv("STAND_IN_BLANK_ONCE", "1", 1);
  EXPECT_EQ(failure("4", "FP8 reduction support begins with sm90 capable devices."),
            CallError::Kind::unsupported);
  EXPECT_EQ(failure("4", "register fails, buffer 0x7f0000 (aligned TRUE, granularity 2097152)"),
            CallError::Kind::unsupported);
  EXPECT_EQ(failure("1", "Cuda failure 2 'out of memory'"), CallError::Kind::out_of_memory);
  EXPECT_EQ(failure("2", "Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)"),
            CallError::Kind::out_of_memory);
  EXPECT_EQ(failure("2", "Socket creation failed : Too many open files"), CallError::Kind::out_of_memory);
  EXPECT_EQ(failure("2", "Error while attaching to shared memory segment"), CallError::Kind::failed);
  const char* const no_algorithm = "Error : no algorithm/protocol available";
  unsetenv("NCCL_PROTO");
  setenv("NCCL_ALGO", "NVLS", 1);
  EXPECT_EQ(failure("3", no_algorithm), CallError::Kind::unsupported);
  unsetenv("NCCL_ALGO");
  EXPECT_EQ(failure("3", no_algorithm), CallError::Kind::failed);
  EXPECT_EQ(failure("5", no_algorithm), CallError::Kind::unsupported);
  EXPECT_EQ(failure("5", "No algorithm/protocol nor symKernelId available for function AllReduce"),
            CallError::Kind::unsupported);
  EXPECT_EQ(failure("6", "Connection closed by remote peer"), CallError::Kind::failed);
  EXPECT_EQ(failure("5", "not in a group call.\n"), CallError::Kind::refused);
  EXPECT_EQ(message_of<CallError>(library->group_end),
            "ncclGroupEnd: meaning; NCCL's last warning: not in a group call.");
}

TEST(Library, EachCopyHasAHostIdOfItsOwn) {
  const auto original = load_library(STAND_IN_NCCL);
  setenv("SCN_HID0000", "first", 1);
  setenv("SCN_HID0001", "second", 1);
  const auto first = load_copy(*original, "SCN_HID0000");
  const auto second = load_copy(*original, "SCN_HID0001");
  Id id;
  first->get_unique_id(&id);
  EXPECT_STREQ(id.bytes.data(), "first");
  second->get_unique_id(&id);
  EXPECT_STREQ(id.bytes.data(), "second");
}

TEST(NcclDevice, StaysOnItsGpuAfterClosingACommunicator) {
  std::unique_ptr<Device> device;
  try {
    device = make_nccl_backend({.nccl_path = STAND_IN_NCCL})->open(0, 0);
  } catch (const Unavailable& error) {
    GTEST_SKIP() << error.what();
  }
  const auto current_context = [driver = SharedLibrary("libcuda.so.1")] {
    void* context = nullptr;
    driver.find<int(void**)>("cuCtxGetCurrent")(&context);
    return context;
  };
  void* const own = current_context();
  ASSERT_NE(own, nullptr);
  device->comm_destroy({});
  EXPECT_EQ(current_context(), own);
  device->comm_abort({});
  EXPECT_EQ(current_context(), own);
}

TEST(Library, OurDeclarationsAgreeWithNccls) {
#ifdef NCCL_VERSION_CODE
  const ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
  EXPECT_EQ(Config().magic, theirs.magic);
  EXPECT_EQ(Config().max_ctas, theirs.maxCTAs);
  EXPECT_EQ(offsetof(Config, blocking), offsetof(ncclConfig_t, blocking));
  EXPECT_EQ(offsetof(Config, net_name), offsetof(ncclConfig_t, netName));
  EXPECT_EQ(sizeof(Id), sizeof(ncclUniqueId));
  EXPECT_EQ(static_cast<int>(DataType::float16), ncclFloat16);
  EXPECT_EQ(static_cast<int>(DataType::bfloat16), ncclBfloat16);
  EXPECT_EQ(static_cast<int>(Reduction::max), ncclMax);
  EXPECT_EQ(static_cast<int>(Reduction::avg), ncclAvg);
  EXPECT_EQ(static_cast<int>(Code::system_error), ncclSystemError);
  EXPECT_EQ(static_cast<int>(Code::invalid_usage), ncclInvalidUsage);
  EXPECT_EQ(static_cast<int>(Code::in_progress), ncclInProgress);
#else
  GTEST_SKIP() << "nccl.h is not installed";
#endif
}

}  // namespace
}  // namespace scn::nccl
