#include "scenarios/frames/frameworks.hpp"

#include <algorithm>
#include <array>

namespace scn {
namespace {

struct KnownFrame {
  std::string_view file;      ///< a part of its path
  std::string_view function;  ///< "*" stands for each whose name has no leading underscore
  HostWait wait = HostWait::none;
  std::string_view action;  ///< if it is not the function's name
};

constexpr std::string_view kC10d = "torch/distributed/distributed_c10d.py";
constexpr std::string_view kAutograd = "torch/autograd/";

/// The first row that fits a frame counts.
constexpr auto kKnownFrames = std::to_array<KnownFrame>({
    {kC10d, "barrier", HostWait::barrier},
    {kC10d, "monitored_barrier", HostWait::barrier},
    {kC10d, "init_process_group", HostWait::new_group},
    {kC10d, "new_group", HostWait::new_group},
    {kC10d, "split_group", HostWait::new_group},
    {kC10d, "destroy_process_group"},
    {kC10d, "*", HostWait::peers},
    {"torch/distributed/device_mesh.py", "init_device_mesh"},
    // This first collective of DDP's makes the communicator, unless the job has given init_process_group a
    // GPU.
    {"torch/distributed/utils.py", "_verify_param_shape_across_processes", HostWait::new_group,
     "DistributedDataParallel"},
    {"torch/distributed/elastic/utils/store.py", "*", HostWait::peers},
    {"torch/distributed/checkpoint/", "save", HostWait::none, "checkpoint.save"},
    {"torch/distributed/checkpoint/", "load", HostWait::none, "checkpoint.load"},
    {"torch/distributed/pipelining/schedules.py", "step", HostWait::none, "pipeline step"},
    {"torch/_tensor.py", "backward"},
    {kAutograd, "backward"},
    {kAutograd, "grad"},
    // An autograd thread has no frames but those of such hooks.
    {"torch/distributed/fsdp/", "_pre_backward_hook", HostWait::none, "backward"},
    {"torch/distributed/fsdp/", "_post_backward_hook", HostWait::none, "backward"},
    {"torch/distributed/fsdp/", "_pre_backward", HostWait::none, "backward"},
    {"torch/distributed/fsdp/", "post_backward", HostWait::none, "backward"},
    {"torch/nn/modules/module.py", "_call_impl", HostWait::none, "forward"},
    {"torch/nn/modules/module.py", "state_dict"},
    {"torch/nn/modules/module.py", "load_state_dict"},
    {"torch/nn/utils/clip_grad.py", "clip_grad_norm_"},
    {"torch/_dynamo/convert_frame.py", "_compile", HostWait::none, "torch.compile"},
    {"torch/utils/data/dataloader.py", "_get_data", HostWait::data_loader, "DataLoader"},
    {"transformers/trainer.py", "evaluate"},
    {"transformers/trainer.py", "predict"},
    {"transformers/trainer.py", "save_model"},
    {"transformers/generation/utils.py", "generate"},
    {"lightning/", "save_checkpoint"},
    {"deepspeed/runtime/engine.py", "save_checkpoint"},
    {"jax/_src/distributed.py", "initialize", HostWait::new_group, "distributed.initialize"},
    {"jax/experimental/multihost_utils.py", "*", HostWait::peers},
    {"horovod/common/basics.py", "init", HostWait::new_group, "hvd.init"},
});

/// Their frames are no user's, even where they run from a source tree.
constexpr auto kTorchFolders =
    std::to_array<std::string_view>({"torch/_", "torch/autograd/", "torch/cuda/", "torch/distributed/",
                                     "torch/multiprocessing/", "torch/nn/", "torch/optim/", "torch/utils/"});

/// py-spy gives a library's files by these short paths.
constexpr auto kShortPaths = std::to_array<std::string_view>(
    {"torch/", "accelerate/", "transformers/", "lightning/", "pytorch_lightning/", "deepspeed/", "jax/",
     "multiprocessing/", "threading.py", "contextlib.py", "queue.py", "selectors.py"});

/// Functions that only pass a call on.
constexpr auto kWrappers = std::to_array<std::string_view>({"wrap", "decorate", "inner", "<", "_"});

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool starts_with_any(std::string_view text, std::span<const std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

/// py-spy gives "Module.forward".
std::string_view bare_name(const Frame& frame) {
  return std::string_view(frame.function).substr(frame.function.rfind('.') + 1);
}

const KnownFrame* find_known(const Frame& frame) {
  const std::string_view name = bare_name(frame);
  const auto* const row = std::ranges::find_if(kKnownFrames, [&](const KnownFrame& known) {
    return (known.function == "*" ? !starts_with_any(name, kWrappers) : known.function == name) &&
           has(frame.file, known.file);
  });
  return row == kKnownFrames.end() ? nullptr : row;
}

/// The libraries' frames that the cited frame has called, from the innermost.
std::span<const Frame> called_frames(const CallStack& stack) {
  const Frame* const cited = cited_frame(stack);
  return cited == nullptr ? stack : std::span(stack.data(), cited);
}

}  // namespace

bool is_installed(std::string_view file) {
  return has(file, "/site-packages/") || has(file, "/dist-packages/") || has(file, "/lib/python3") ||
         has(file, "/lib64/python3") || file.starts_with("<frozen ");
}

bool is_generated(std::string_view file) { return file.starts_with('<') || has(file, "/torchinductor_"); }

bool is_plumbing(const Frame& frame) {
  const std::string_view file = frame.file;
  return frame.line == 0 || is_generated(file) ||
         std::ranges::any_of(kTorchFolders, [&](std::string_view folder) { return has(file, folder); }) ||
         (is_installed(file) && !has(file, "-packages/")) || has(file, "-packages/torch/") ||
         file.starts_with("/usr/include/") || has(file, "/include/c++/") ||
         (file.substr(0, file.rfind('/')).ends_with("/bin") && !has(file.substr(file.rfind('/')), "."));
}

bool is_users(const Frame& frame) {
  return !is_plumbing(frame) && !is_installed(frame.file) && !starts_with_any(frame.file, kShortPaths);
}

const Frame* cited_frame(const CallStack& stack) {
  auto found = std::ranges::find_if(stack, is_users);
  if (found == stack.end()) found = std::ranges::find_if_not(stack, is_plumbing);
  // `python -c` names its program like generated code.
  if (found == stack.end() && !stack.empty() && stack.back().file == "<string>") --found;
  return found != stack.end() ? &*found : nullptr;
}

std::string action_of(const CallStack& stack) {
  const std::span<const Frame> called = called_frames(stack);
  for (auto frame = called.rbegin(); frame != called.rend(); ++frame) {
    if (const KnownFrame* const known = find_known(*frame))
      return std::string(known->action.empty() ? bare_name(*frame) : known->action);
  }
  const auto named = std::find_if(called.rbegin(), called.rend(), [](const Frame& frame) {
    return frame.file.ends_with(".py") && !has(frame.file, "/_") &&
           !starts_with_any(bare_name(frame), kWrappers);
  });
  return named == called.rend() ? "" : std::string(bare_name(*named));
}

HostWait host_wait_of(const CallStack& stack) {
  HostWait wait = HostWait::none;
  for (const Frame& frame : stack) {
    if (is_users(frame)) break;
    if (const KnownFrame* const known = find_known(frame)) wait = std::max(wait, known->wait);
  }
  return wait;
}

bool drives_autograd(const Frame& innermost) {
  return has(innermost.file, kAutograd) && innermost.function == "_engine_run_backward";
}

CallStack without_inherited_frames(CallStack stack) {
  const auto start = std::ranges::find_if(stack, [](const Frame& frame) {
    return frame.function == "_bootstrap" && frame.file.ends_with("multiprocessing/process.py");
  });
  stack.erase(start == stack.end() ? start : start + 1, stack.end());
  return stack;
}

}  // namespace scn
