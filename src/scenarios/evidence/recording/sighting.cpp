#include "scenarios/evidence/recording/sighting.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace scn::recording {
namespace {

using nlohmann::json;

json json_of(const CallStack& stack) {
  json frames = json::array();
  for (const Frame& frame : stack) frames.push_back({frame.function, frame.file, frame.line});
  return frames;
}

/// An array of the object's; an empty one if it has none.
const json::array_t& array_in(const json& object, const char* name) {
  static const json::array_t none;
  return object.contains(name) ? object[name].get_ref<const json::array_t&>() : none;
}

CallStack stack_in(const json& thread, const char* name) {
  CallStack stack;
  for (const json& frame : array_in(thread, name)) stack.push_back({frame.at(0), frame.at(1), frame.at(2)});
  return stack;
}

Duration duration_in(const json& thread, const char* name) {
  return Duration(std::clamp<std::int64_t>(thread.value(name, std::int64_t{0}), 0, INT64_MAX / 4));
}

}  // namespace

std::string to_text(const Sighting& sighting) {
  json threads = json::array();
  for (const Sighting::Thread& thread : sighting.threads) {
    threads.push_back({{"child", thread.child},
                       {"id", thread.id},
                       {"python_state", thread.python_state},
                       {"stack", json_of(thread.stack)},
                       {"exception", thread.exception},
                       {"raised_at", json_of(thread.raised_at)},
                       {"unchanged", thread.unchanged.count()},
                       {"in_one_call", thread.in_one_call.count()}});
  }
  return json{{"threads", threads}, {"failure", sighting.failure}}.dump(-1, ' ', false,
                                                                        json::error_handler_t::replace);
}

Sighting parse_sighting(std::string_view text) try {
  const json whole = json::parse(text);
  Sighting sighting{.failure = whole.value("failure", "")};
  for (const json& thread : array_in(whole, "threads")) {
    sighting.threads.push_back({thread.value("child", 0), thread.value("id", 0),
                                thread.value("python_state", std::uint64_t{0}), stack_in(thread, "stack"),
                                thread.value("exception", ""), stack_in(thread, "raised_at"),
                                duration_in(thread, "unchanged"), duration_in(thread, "in_one_call")});
  }
  return sighting;
} catch (const json::exception&) {
  return {.failure = "that part of its recording is cut or damaged"};
}

}  // namespace scn::recording
