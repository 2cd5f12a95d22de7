#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "scenarios/blame/diagnosis.hpp"

// What the JSON of every command shares. To build a document, include <nlohmann/json.hpp> as well.
namespace scn {

using Json = nlohmann::ordered_json;

/// Raised only if a field is removed or changes its meaning.
inline constexpr int kSchema = 1;

/// An object with `schema`, `kind` and `tool_version`. The kind is the command's name.
Json json_document(std::string_view kind);

/// Adds `cause`, `culprits`, `victims`, `explanation`, `fix`, `see`, `basis`, `positions` and `waits`.
void add_diagnosis(Json& object, const Diagnosis& diagnosis);

/// Indented, with a final newline. Invalid UTF-8 becomes U+FFFD, where Json::dump would throw.
std::string dump_json(const Json& document);

}  // namespace scn
