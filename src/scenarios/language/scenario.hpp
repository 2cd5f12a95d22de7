#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scenarios/program/deployment.hpp"
#include "scenarios/program/program.hpp"
#include "scenarios/program/verdict.hpp"
#include "scenarios/support/input_error.hpp"

// Everything here throws InputError, with the file, line and column, for a fault in the text.
namespace scn {

/// Values of parameters and matrix keys, by name.
using Bindings = std::map<std::string, std::string>;

/// What a case needs. One that is not met makes it a skip.
struct Requirements {
  int nccl = 0;  ///< oldest version code; see also oldest_nccl()
  bool separate_gpus = false;
  bool shared_gpu = false;
  bool hardware = false;     ///< not on sim
  std::uint64_t memory = 0;  ///< bytes per rank
};

/// What a case must not inherit from the one before it.
enum class Isolation : std::uint8_t { none, comms, process };
constexpr auto enum_names(Isolation /*tag*/) { return spellings("none", "comms", "process"); }

struct Expectation {
  Verdict verdict = Verdict::ok;
  std::map<int, Verdict> since_nccl;  ///< exceptions, by the version code from which they hold

  /// 0 stands for no version in particular.
  [[nodiscard]] Verdict on(int nccl_version) const;
};

/// An `env` line that names some ranks.
struct RankSetting {
  std::string name;
  std::string value;
  std::string ranks;  ///< a set of them, as written
  SourceLocation place;
};

struct Syntax;

/// A parsed file.
struct Scenario {
  std::string name;  ///< in the catalogue, or the path as given
  std::shared_ptr<const SourceFile> file;
  std::string story;                  ///< the opening comment
  std::vector<std::string> variants;  ///< one empty name if it declares none
  Bindings parameters;                ///< with their defaults
  std::vector<std::pair<std::string, std::vector<std::string>>> matrix;
  std::shared_ptr<const Syntax> syntax;

  /// The story's first sentence.
  [[nodiscard]] std::string summary() const;
};

/// One variant of a scenario, with a value for each parameter and matrix key: the unit that runs.
struct Case {
  std::shared_ptr<const Scenario> scenario;
  std::string variant;
  Bindings bindings;

  int min_ranks = 0;
  int max_ranks = 0;
  Expectation expect;
  Requirements needs;
  Environment environment;
  std::vector<RankSetting> rank_settings;
  std::optional<Layout> layout;        ///< it makes sense in this layout alone
  std::optional<Isolation> isolation;  ///< if unset, see isolation_of()
  std::vector<std::string> tags;
  std::vector<std::string> sources;
  std::string fix;
  bool has_own_fix = false;  ///< `fix` is for this variant alone, so it replaces the advice of the rules
  bool built_in = false;     ///< it comes with the tool, so its failure is evidence against a node

  /// "p2p/one-to-many:pinned"
  [[nodiscard]] std::string variant_name() const;
  /// variant_name(), then any matrix values: "conformance/types[type=int8]".
  [[nodiscard]] std::string name() const;
  [[nodiscard]] int clamp_ranks(int wanted) const;
  [[nodiscard]] bool has_tag(std::string_view tag) const;
};

/// `text` is UTF-8 (see decode_text). `file_name` is what errors cite.
std::shared_ptr<const Scenario> parse_scenario(std::string name, std::string file_name, std::string text);
std::shared_ptr<const Scenario> read_scenario(const std::string& path);

/// Every variant times every matrix value. `overrides` that the scenario does not declare are ignored.
std::vector<Case> cases_of(const std::shared_ptr<const Scenario>& scenario, const Bindings& overrides = {});

/// The case that has this variant and these values.
Case make_case(const std::shared_ptr<const Scenario>& scenario, const std::string& variant,
               const Bindings& bindings);

/// The first case of a generated text.
Case case_from_text(const std::string& name, std::string text);

/// The program would have more steps than limits::kSteps.
class TooManySteps : public InputError {
 public:
  explicit TooManySteps(const InputError& error) : InputError(error) {}
};

/// The program for clamp_ranks(ranks) ranks.
Program expand(const Case& the_case, int ranks);

/// The variables that only some ranks get, for those ranks.
std::map<int, Environment> rank_environments(const Case& the_case, int ranks);

/// As stated; otherwise cold communicators, unless every rank begins with warm_up and none is closed.
Isolation isolation_of(const Case& the_case, const Program& program);

/// Where a case would run.
/// The arguments hold unless the case states its own layout, or needs a shared GPU or separate ones.
Deployment deployment_of(const Case& the_case, int ranks, Layout layout = Layout::threads,
                         bool shared_gpu = false);

}  // namespace scn
