#pragma once

#include <type_traits>

#include "runtime/report/result.hpp"

// The JSON name of each member, for the writer and the reader alike. A member whose JSON has another shape
// than its own is left to their add_extras and read_extras.
namespace scn {

template <class T>
using Of = std::type_identity<T>;

/// A field that is not required may be missing, as it is from a report older than the field.
enum class Need : bool { optional, required };

void for_each_field(Of<Gpu> /*type*/, auto field) {
  field("index", &Gpu::index);
  field("name", &Gpu::name);
  field("bus_id", &Gpu::bus_id);
  field("memory", &Gpu::memory);
  field("free_memory", &Gpu::free_memory);
}

void for_each_field(Of<Stack> /*type*/, auto field) {
  field("backend", &Stack::backend, Need::required);
  field("host", &Stack::host);
  field("hostname", &Stack::hostname);
  field("nccl_path", &Stack::nccl_path);
  field("driver", &Stack::driver);
  field("cuda_driver", &Stack::cuda_driver);
  field("cuda_runtime", &Stack::cuda_runtime);
  field("gpus", &Stack::gpus, Need::required);
  field("topology", &Stack::topology);
  field("installed_gpus", &Stack::installed_gpus);
}

void for_each_field(Of<Position> /*type*/, auto field) {
  field("rank", &Position::rank, Need::required);
  field("kind", &Position::kind, Need::required);
  field("lane", &Position::lane);
  field("line", &Position::line);
  field("text", &Position::text);
  field("waits_for", &Position::waits_for);
}

void for_each_field(Of<Wait> /*type*/, auto field) {
  field("from", &Wait::from, Need::required);
  field("to", &Wait::to, Need::required);
  field("rule", &Wait::rule_name);
  field("certain", &Wait::certain);
  field("causal", &Wait::causal);
}

void for_each_field(Of<Diagnosis> /*type*/, auto field) {
  field("cause", &Diagnosis::cause);
  field("culprits", &Diagnosis::culprits);
  field("suspects", &Diagnosis::suspects);
  field("victims", &Diagnosis::victims);
  field("explanation", &Diagnosis::explanation);
  field("fix", &Diagnosis::fix);
  field("see", &Diagnosis::see);
  field("basis", &Diagnosis::basis);
  field("positions", &Diagnosis::positions);
  field("waits", &Diagnosis::waits);
}

void for_each_field(Of<Hang> /*type*/, auto field) {
  field("phase", &Hang::phase);
  field("early_verdict", &Hang::early_verdict);
  field("quiet_seconds", &Hang::quiet_seconds);
}

void for_each_field(Of<Fault::Element> /*type*/, auto field) {
  field("index", &Fault::Element::index);
  field("expected", &Fault::Element::expected);
  field("actual", &Fault::Element::actual);
  field("wrong", &Fault::Element::wrong);
}

void for_each_field(Of<Fault> /*type*/, auto field) {
  field("rank", &Fault::rank);
  field("host", &Fault::host);
  field("phase", &Fault::phase);
  field("line", &Fault::line);
  field("text", &Fault::text);
  field("message", &Fault::message);
  field("element", &Fault::element);
}

void for_each_field(Of<Timing> /*type*/, auto field) {
  field("name", &Timing::name, Need::required);
  field("operation", &Timing::operation);
  field("type", &Timing::type);
  field("reduction", &Timing::reduction);
  field("count", &Timing::count);
  field("bytes", &Timing::bytes);
  field("iterations", &Timing::iterations);
  field("bus_factor", &Timing::bus_factor);
  field("host_seconds", &Timing::host_seconds);
  field("gpu_seconds", &Timing::gpu_seconds);
  field("rank_gpu_seconds", &Timing::rank_gpu_seconds);
}

void for_each_field(Of<Result> /*type*/, auto field) {
  field("name", &Result::name, Need::required);
  field("status", &Result::status, Need::required);
  field("outcome", &Result::outcome);
  field("seconds", &Result::seconds);
  field("expect", &Result::expect);
  field("reason", &Result::reason);
  field("obstacle", &Result::obstacle);
  field("ranks", &Result::ranks);
  field("layout", &Result::layout);
  field("devices", &Result::devices);
  field("tags", &Result::tags);
  field("runs", &Result::runs);
  field("intermittent", &Result::intermittent);
  field("skew_seed", &Result::skew_seed);
  field("faults", &Result::faults);
  field("timings", &Result::timings);
  field("log", &Result::log);
  field("built_in", &Result::built_in);
  field("predicted_faulty", &Result::predicted_faulty);
  field("hang", &Result::hang);
}

void for_each_field(Of<TriageAttempt> /*type*/, auto field) {
  field("change", &TriageAttempt::change);
  field("outcome", &TriageAttempt::outcome);
}

void for_each_field(Of<Triage> /*type*/, auto field) {
  field("attempts", &Triage::attempts);
  field("conclusion", &Triage::conclusion);
}

void for_each_field(Of<PairSpeed> /*type*/, auto field) {
  field("first", &PairSpeed::first);
  field("second", &PairSpeed::second);
  field("link", &PairSpeed::link);
  field("bandwidth", &PairSpeed::bandwidth);
}

void for_each_field(Of<Report> /*type*/, auto field) {
  field("tool_version", &Report::tool_version);
  field("started", &Report::started);
  field("job", &Report::job);
  field("job_nodes", &Report::job_nodes);
  field("seconds", &Report::seconds);
  field("partial", &Report::partial, Need::required);
  field("stopped_because", &Report::stopped_because);
  field("stopped_by_fail_fast", &Report::stopped_by_fail_fast);
  field("obstacle", &Report::obstacle);
  field("unkillable_worker", &Report::unkillable_worker);
  field("stack", &Report::stack, Need::required);
  field("other_stacks", &Report::other_stacks);
  field("rank_process", &Report::rank_process);
  field("layout", &Report::layout);
  field("ranks", &Report::ranks);
  field("ranks_given", &Report::ranks_given);
  field("shares_gpus", &Report::shares_gpus);
  field("environment", &Report::environment);
  field("settings_made", &Report::settings_made);
  field("warnings", &Report::warnings);
  field("skew_seed", &Report::skew_seed);
  field("fell_back_to_processes", &Report::fell_back_to_processes);
  field("verified_collectives", &Report::verified_collectives);
  field("verified_gpu_pairs", &Report::verified_gpu_pairs);
  field("pair_speeds", &Report::pair_speeds);
  field("transports", &Report::transports);
  field("min_bus_bandwidth", &Report::min_bus_bandwidth);
  field("flags", &Report::flags);
  field("triage", &Report::triage);
}

template <class T>
concept OptionalValue = std::is_same_v<T, std::optional<typename T::value_type>>;
template <class T>
concept ListValue = std::is_same_v<T, std::vector<typename T::value_type>>;
template <class T>
concept MapValue = std::is_same_v<T, std::map<typename T::key_type, typename T::mapped_type>>;

}  // namespace scn
