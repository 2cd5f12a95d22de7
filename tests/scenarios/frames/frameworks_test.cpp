#include "scenarios/frames/frameworks.hpp"

#include <gtest/gtest.h>

namespace scn {
namespace {

Frame installed(const std::string& file, const std::string& function) {
  return {function, "/opt/venv/lib/python3.12/site-packages/" + file, 1};
}

Frame c10d(const std::string& function) {
  return installed("torch/distributed/distributed_c10d.py", function);
}
Frame users() { return {"main", "/usr/src/app/train.py", 52}; }

TEST(Frameworks, TheUsersFilesAreToldFromTheRest) {
  for (const char* const file :
       {"/usr/src/app/train.py", "train.py", "/home/a/torch/train.py", "/home/a/bin/train.py", "/src/a.cu"})
    EXPECT_TRUE(is_users({"f", file, 1})) << file;
  for (const char* const file : {"/usr/lib/python3.12/threading.py", "/usr/lib/python3/dist-packages/a/b.py",
                                 "/src/pytorch/torch/nn/modules/module.py", "<frozen runpy>",
                                 "<eval_with_key>.3", "/tmp/torchinductor_a/ab/cd.py", "/opt/venv/bin/vllm",
                                 "accelerate/state.py", "/usr/include/c++/12/thread"})
    EXPECT_FALSE(is_users({"f", file, 1})) << file;
}

TEST(Frameworks, AnInstalledProgramIsCitedOutsidePyTorch) {
  const CallStack stack{
      c10d("all_reduce"), installed("vllm/worker.py", "execute"), {"<module>", "/opt/venv/bin/vllm", 8}};
  EXPECT_EQ(cited_frame(stack), &stack[1]);
  EXPECT_EQ(cited_frame({c10d("all_reduce")}), nullptr);
}

TEST(Frameworks, TheOutermostKnownCallNamesTheAction) {
  const Frame wrapper = installed("torch/distributed/c10d_logger.py", "wrapper");
  const Frame forward = installed("torch/nn/modules/module.py", "_call_impl");
  EXPECT_EQ(action_of({c10d("barrier"), wrapper, users()}), "barrier");
  EXPECT_EQ(
      action_of({c10d("all_gather"), installed("torch/nn/modules/module.py", "Module.state_dict"), users()}),
      "state_dict");
  EXPECT_EQ(action_of({c10d("all_gather"), forward, installed("transformers/trainer.py", "train"), users()}),
            "forward");
  EXPECT_EQ(action_of({c10d("all_reduce"), users(), forward, users()}), "all_reduce");
  EXPECT_EQ(
      action_of({installed("other/log.py", "_send"), installed("other/log.py", "flush"), wrapper, users()}),
      "flush");
  EXPECT_EQ(action_of({users()}), "");
}

TEST(Frameworks, OnlyTheLibrariesInnermostFramesShowAWait) {
  EXPECT_EQ(host_wait_of({c10d("barrier"), users()}), HostWait::barrier);
  EXPECT_EQ(host_wait_of({c10d("barrier"), c10d("init_process_group"), users()}), HostWait::new_group);
  EXPECT_EQ(host_wait_of({c10d("broadcast"), c10d("broadcast_object_list"), users()}), HostWait::peers);
  EXPECT_EQ(host_wait_of({c10d("destroy_process_group"), users()}), HostWait::none);
  EXPECT_EQ(host_wait_of({users(), c10d("barrier"), users()}), HostWait::none);
  EXPECT_EQ(host_wait_of({{"barrier", "/src/train.py", 3}}), HostWait::none);
}

}  // namespace
}  // namespace scn
