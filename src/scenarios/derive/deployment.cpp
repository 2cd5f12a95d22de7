#include "scenarios/derive/deployment.hpp"

namespace scn {

Deployment deployment_of(const Case& the_case, int ranks, Layout layout, bool shared_gpu) {
  Deployment deployment{the_case.layout.value_or(layout)};
  if (the_case.needs.shared_gpu || (shared_gpu && !the_case.needs.separate_gpus)) {
    deployment.device_of.assign(static_cast<std::size_t>(the_case.clamp_ranks(ranks)), 0);
  }
  return deployment;
}

}  // namespace scn
