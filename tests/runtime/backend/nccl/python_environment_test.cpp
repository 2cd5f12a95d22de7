#include "runtime/backend/nccl/python_environment.hpp"

#include <gtest/gtest.h>

#include <fstream>

#include "runtime/process/temporary_folder.hpp"

namespace scn::nccl {
namespace {

class PythonEnvironment : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  [[nodiscard]] std::filesystem::path add(const std::string& name, const std::string& content = "") const {
    std::filesystem::path path = root / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << content;
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }

  std::filesystem::path root = make_private_folder();
};

TEST_F(PythonEnvironment, PipsPackageComesBeforeCondas) {
  EXPECT_EQ(nccl_of_python_environment(root / "my [env]/bin"), std::nullopt);
  const auto condas = add("my [env]/lib/libnccl.so.2");
  EXPECT_EQ(nccl_of_python_environment(root / "my [env]/bin"), condas);
  const auto pips = add("my [env]/lib64/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2");
  EXPECT_EQ(nccl_of_python_environment(root / "my [env]/bin"), pips);
}

TEST_F(PythonEnvironment, InheritedPackagesCount) {
  const auto inherited = add("system/nvidia/nccl/lib/libnccl.so.2");
  const auto python =
      add("env/bin/python3", "#!/bin/sh\necho /nowhere\necho '" + (root / "system").string() + "'\n");
  EXPECT_EQ(nccl_of_python_environment(python.parent_path()), inherited);
}

}  // namespace
}  // namespace scn::nccl
