#pragma once

#include "scenarios/evidence/job.hpp"

namespace scn::evidence {

/// Whether two calls that belong together have the arguments that they should.
bool agree(const Call& a, const Call& b);

/// The job without the calls that cannot explain a hang, so that the model gets thousands of steps rather
/// than millions. It judges nothing: calls go only together with their partners, which adds no wait.
///
/// Of calls that agree with all their partners, those go where one has finished or lies before `keep_from`
/// on its rank. The first that differ, and the first that lack a partner, stay; what follows them between
/// the same ranks goes. So do calls that agree and all lie after `keep_to`. A rank whose peers got further
/// than they could without it is marked as cut.
Job drop_matched(const Job& job, const std::vector<std::size_t>& keep_from,
                 const std::vector<std::size_t>& keep_to = {});

/// The job with only the calls that `keep` accepts.
Job filter_calls(const Job& job, const std::function<bool(int rank, std::size_t index, Call&)>& keep);

}  // namespace scn::evidence
