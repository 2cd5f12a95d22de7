#include "runtime/report/json.hpp"

#include <nlohmann/json.hpp>

#include "runtime/report/compare/formats.hpp"
#include "runtime/report/measures.hpp"

namespace scn {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json encode(const StackChange& change) {
  return {{"what", change.what}, {"old", text_or_null(change.before)}, {"new", text_or_null(change.after)}};
}

Json encode(const Change& change) {
  Json object{{"kind", name_of(change.kind)},
              {"title", title_of(change.kind)},
              {"regression", is_regression(change.kind)},
              {"name", change.name},
              {"timing", text_or_null(change.timing)},
              {"detail", change.detail},
              {"rate", nullptr}};
  if (const auto& rate = change.rate) {
    object["rate"] = {{"old_hits", rate->before.hits},
                      {"old_runs", rate->before.runs},
                      {"new_hits", rate->after.hits},
                      {"new_runs", rate->after.runs},
                      {"p_value", rate->p_value}};
  }
  return object;
}

Json encode(const TimingPair& pair) {
  return {{"name", pair.name},
          {"timing", pair.before.name},
          {"operation", pair.before.operation},
          {"type", pair.before.type},
          {"reduction", pair.before.reduction},
          {"bytes", pair.before.bytes},
          {"old_seconds", median(samples_of(pair.before))},
          {"new_seconds", median(samples_of(pair.after))},
          {"old_bus_bandwidth", bus_bandwidth(pair.before)},
          {"new_bus_bandwidth", bus_bandwidth(pair.after)},
          {"ratio", pair.ratio},
          {"noise_ratio", pair.noise_ratio ? Json(*pair.noise_ratio) : Json()}};
}

template <class Item>
Json encode_all(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(encode(item));
  return list;
}

}  // namespace

Json encode_label(const ReportLabel& label) {
  return {{"file", label.file}, {"host", label.host}, {"started", label.started}};
}

void add_findings(Json& object, const Comparison& comparison) {
  object["regressions"] = comparison.regressions();
  object["cases"] = comparison.cases;
  object["threshold"] = comparison.threshold;
  object["stack_changes"] = encode_all(comparison.stack);
  object["warnings"] = comparison.warnings;
  object["notes"] = comparison.notes;
  object["changes"] = encode_all(comparison.changes);
}

Json encode_comparison(const Comparison& comparison) {
  Json document = json_document("compare");
  document["backend"] = name_of(comparison.backend);
  document["conclusion"] = conclusion(comparison);
  document["old"] = encode_label(comparison.before);
  document["new"] = encode_label(comparison.after);
  add_findings(document, comparison);
  document["timings"] = encode_all(comparison.timings);
  return document;
}

std::string format_json(const Comparison& comparison) { return dump_json(encode_comparison(comparison)); }

}  // namespace scn
