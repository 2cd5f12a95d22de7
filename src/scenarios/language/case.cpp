#include <algorithm>
#include <set>

#include "scenarios/language/expression.hpp"
#include "scenarios/language/syntax.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

std::string hyphenated(std::string word) {
  std::ranges::replace(word, '_', '-');
  return word;
}

/// Applies the directives that describe a case. Those for its variant override those for all.
class Settings {
 public:
  explicit Settings(Case& the_case) : case_(the_case), file_(*the_case.scenario->file) {}

  void apply() {
    for (const bool specific : {false, true}) {
      stated_.clear();
      for (const Statement& statement : case_.scenario->syntax->directives) {
        const bool is_variant = statement.keyword == "variant";
        const bool applies = is_variant ? lowercase(statement.words[1].text) == case_.variant
                                        : statement.applies_to(case_.variant);
        if (applies && specific == (is_variant || !statement.guard.empty())) apply(statement);
      }
    }
    if (!case_.rank_settings.empty()) {
      if (case_.layout.value_or(Layout::processes) != Layout::processes)
        file_.fail(case_.rank_settings.front().place,
                   "threads share their variables, so ranks= needs `layout processes`");
      case_.layout = Layout::processes;
    }
    if (case_.min_ranks == 0) {
      const auto& blocks = case_.scenario->syntax->blocks;
      file_.fail(blocks.empty() ? SourceLocation{1, 0} : blocks[0].place(),
                 "the file needs a line such as `ranks 2`");
    }
  }

 private:
  void apply(const Statement& statement) {
    const std::string& keyword = statement.keyword;
    if (keyword == "variant") return apply_variant(statement);
    if (keyword == "expect") return apply_expect(statement, 1);
    if (keyword == "fix" && stated_.insert(keyword).second) case_.fix.clear();
    if (keyword == "fix") case_.has_own_fix = !statement.guard.empty();
    if (keyword == "env" && lowercase(statement.words.back().text).starts_with("ranks="))
      return apply_to_ranks(statement);
    if (keyword == "ranks" || keyword == "layout" || keyword == "isolation") {
      state_once(statement, keyword);
      require_end(statement, 2);
    }
    for (std::size_t i = 1; i < statement.words.size(); ++i) {
      at(file_, statement.words[i].place, [&] { apply_word(keyword, statement.words[i]); });
    }
  }

  void apply_to_ranks(const Statement& statement) {
    const Word& ranks = statement.words.back();
    if (statement.words.size() == 2) file_.fail(ranks.place, "expected `env NAME=VALUE ranks=SET`");
    for (const Word& word : std::span(statement.words).subspan(1, statement.words.size() - 2)) {
      at(file_, word.place, [&] {
        const auto [name, text] = parse_variable(substitute(word.text, case_.bindings));
        case_.rank_settings.push_back({name, text, split_assignment(value(ranks)).second, word.place});
      });
    }
  }

  void apply_word(std::string_view keyword, const Word& word) {
    if (keyword == "fix") {
      case_.fix += (case_.fix.empty() ? "" : " ") + printable(word.text);
    } else if (keyword == "source") {
      case_.sources.push_back(printable(word.text));
    } else if (keyword == "tags") {
      const std::string tags = value(word);
      for (const std::string_view tag : split(tags, ',')) {
        if (!tag.empty() && !case_.has_tag(tag)) case_.tags.push_back(parse_name(tag));
        if (case_.tags.size() > limits::kTags)
          throw InputError(strformat("over the limit of {} tags", limits::kTags));
      }
    } else if (keyword == "env") {
      const auto [name, text] = parse_variable(substitute(word.text, case_.bindings));
      case_.environment[name] = text;
    } else if (keyword == "requires") {
      const std::string needs = value(word);
      for (const std::string_view need : split(needs, ',')) require(hyphenated(std::string(need)));
    } else if (keyword == "ranks") {
      set_ranks(value(word));
    } else if (keyword == "layout") {
      case_.layout = parse_enum<Layout>(hyphenated(value(word)), "layout");
    } else if (keyword == "isolation") {
      case_.isolation = parse_enum<Isolation>(value(word), "isolation");
    }
  }

  [[nodiscard]] std::string value(const Word& word) const {
    return lowercase(substitute(word.text, case_.bindings));
  }

  void state_once(const Statement& statement, const std::string& what) {
    if (!stated_.insert(what).second) file_.fail(statement.place(), strformat("`{}` is stated twice", what));
  }

  void require_end(const Statement& statement, std::size_t words) const {
    if (statement.words.size() <= words) return;
    file_.fail(statement.words[words].place, strformat("unexpected '{}'", statement.words[words].text));
  }

  void apply_variant(const Statement& statement) {
    if (statement.words.size() == 2) return;
    if (lowercase(statement.words[2].text) != "expect" || statement.words.size() == 3) {
      file_.fail(statement.words[2].place, "expected `variant NAME expect VERDICT`");
    }
    apply_expect(statement, 3);
  }

  void apply_expect(const Statement& statement, std::size_t first) {
    require_end(statement, first + 2);
    const Word& word = statement.words[first];
    const Verdict verdict =
        at(file_, word.place, [&] { return parse_enum<Verdict>(hyphenated(value(word)), "verdict"); });
    if (statement.words.size() == first + 1) {
      state_once(statement, "expect");
      case_.expect.verdict = verdict;
      return;
    }
    const Word& since = statement.words.back();
    case_.expect.since_nccl[at(file_, since.place, [&] { return nccl_bound(value(since)); })] = verdict;
  }

  static int nccl_bound(std::string_view text) {
    constexpr std::string_view kPrefix = "nccl>=";
    if (!text.starts_with(kPrefix))
      throw InputError(strformat("expected a version such as nccl>=2.26, not '{}'", text));
    return parse_nccl_version(text.substr(kPrefix.size()));
  }

  void require(std::string_view need) {
    constexpr std::string_view kMemory = "memory>=";
    Requirements& needs = case_.needs;
    if (need == "separate-gpus") {
      needs.separate_gpus = true;
    } else if (need == "shared-gpu") {
      needs.shared_gpu = true;
    } else if (need == "hardware") {
      needs.hardware = true;
    } else if (need.starts_with("nccl")) {
      needs.nccl = std::max(needs.nccl, nccl_bound(need));
    } else if (need.starts_with(kMemory)) {
      const Expression bytes(need.substr(kMemory.size()));
      if (!bytes.has_unit() || bytes.constant() < 0)
        throw InputError("expected a size with a unit, such as 8GiB");
      needs.memory = std::max(needs.memory, static_cast<std::uint64_t>(bytes.constant()));
    } else {
      constexpr auto kNeeds =
          spellings("nccl>=VERSION", "memory>=SIZE", "separate-gpus", "shared-gpu", "hardware");
      throw InputError(strformat("unknown requirement '{}' (one of {}){}", need, join(kNeeds, ", "),
                                 suggestion(need, kNeeds)));
    }
    if (needs.separate_gpus && needs.shared_gpu)
      throw InputError("separate-gpus and shared-gpu exclude each other");
  }

  static std::pair<std::string, std::string> parse_variable(std::string_view assignment) {
    const auto [key, text] = split_assignment(assignment);
    const std::string name = uppercase(key);
    if (const std::string refusal = environment_refusal(name, text); !refusal.empty()) {
      throw InputError(strformat("cannot set {}: {}", name, refusal));
    }
    return {name, text};
  }

  void set_ranks(std::string_view text) {
    const auto count = [](std::string_view number) {
      if (number.find_first_of("-:") != std::string_view::npos) {
        throw InputError("expected `ranks 4` or `ranks 2..8`; a block of steps begins `rank SET:`");
      }
      const std::int64_t ranks = Expression(number).constant();
      if (ranks < 1 || ranks > limits::kRanks) {
        throw InputError(strformat("{} ranks is outside the limits of 1 to {}", ranks, limits::kRanks));
      }
      return static_cast<int>(ranks);
    };
    const std::size_t dots = text.find("..");
    case_.min_ranks = case_.max_ranks = count(text.substr(0, dots));
    if (dots == std::string_view::npos) return;
    case_.max_ranks = text.ends_with("..") ? limits::kRanks : count(text.substr(dots + 2));
    if (case_.max_ranks < case_.min_ranks) throw InputError(strformat("the range '{}' runs backwards", text));
  }

  Case& case_;
  const SourceFile& file_;
  std::set<std::string> stated_;
};

/// A parameter may use those that are declared before it.
void resolve_parameters(const Scenario& scenario, Bindings& bindings) {
  if (std::ranges::none_of(bindings, [](const auto& binding) { return contains(binding.second, "$"); }))
    return;
  Bindings earlier;
  for (const auto& [name, place] : scenario.syntax->variables) {
    std::string& value = bindings.at(name);
    if (scenario.parameters.contains(name) && contains(value, "$")) {
      at(*scenario.file, place,
         [&, &key = name] { require_short_value(key, value = substitute(value, earlier)); });
    }
    earlier[name] = value;
  }
}

/// Every case holds its own copy of what the directives say.
void require_affordable(const Scenario& scenario, std::size_t cases) {
  constexpr std::size_t kPerWord = 32;
  std::size_t bytes = 0;
  for (const Statement& statement : scenario.syntax->directives) {
    if (statement.keyword == "variant") bytes += 1;
    if (statement.keyword == "variant" || statement.keyword == "comm") continue;
    for (const Word& word : statement.words) bytes += word.text.size() + kPerWord;
  }
  for (const auto& [name, value] : scenario.parameters) bytes += value.size() + kPerWord;
  for (const auto& [name, values] : scenario.matrix)
    bytes += std::ranges::max(values, {}, &std::string::size).size();
  if ((bytes + scenario.syntax->directives.size()) * cases > limits::kFileBytes * 4) {
    throw InputError(
        strformat("{}: too many directives for {} cases; split the file", scenario.file->name(), cases));
  }
}

/// Bounds what variables add to the text without putting their values in: each may be the longest.
void require_short_values(const Scenario& scenario, const Bindings& overrides) {
  std::size_t longest = 0;
  for (const Bindings* bindings : {&scenario.parameters, &overrides}) {
    for (const auto& [name, value] : *bindings)
      longest = std::max(longest, contains(value, "$") ? limits::kDerivedValueBytes : value.size());
  }
  for (const auto& [name, values] : scenario.matrix)
    longest = std::max(longest, std::ranges::max(values, {}, &std::string::size).size());
  if (longest * scenario.syntax->variable_uses > limits::kFileBytes) {
    throw InputError(strformat("{}: {} of variables as long as {} characters are over the limit of {}",
                               scenario.file->name(), counted(scenario.syntax->variable_uses, "use"), longest,
                               format_bytes(limits::kFileBytes)));
  }
}

}  // namespace

Verdict Expectation::on(int nccl_version) const {
  const auto later = since_nccl.upper_bound(nccl_version);
  return later == since_nccl.begin() ? verdict : std::prev(later)->second;
}

std::string Case::variant_name() const {
  return variant.empty() ? scenario->name : scenario->name + ':' + variant;
}

std::string Scenario::summary() const {
  const std::string text = join(split(story, '\n'), " ");
  const std::size_t stop = text.find(". ");
  return stop == std::string::npos ? text : text.substr(0, stop + 1);
}

std::string Case::name() const {
  std::vector<std::string> values;
  for (const auto& axis : scenario->matrix)
    values.push_back(axis.first + '=' + printable(bindings.at(axis.first)));
  return values.empty() ? variant_name() : strformat("{}[{}]", variant_name(), join(values, ","));
}

int Case::clamp_ranks(int wanted) const { return std::clamp(wanted, min_ranks, max_ranks); }

bool Case::has_tag(std::string_view tag) const { return std::ranges::find(tags, tag) != tags.end(); }

Case make_case(const std::shared_ptr<const Scenario>& scenario, const std::string& variant,
               const Bindings& bindings) {
  Case result;
  result.scenario = scenario;
  result.variant = variant;
  result.bindings = bindings;
  result.bindings.insert(scenario->parameters.begin(), scenario->parameters.end());
  for (const auto& [name, values] : scenario->matrix) result.bindings.emplace(name, values.front());
  resolve_parameters(*scenario, result.bindings);
  Settings(result).apply();
  return result;
}

std::vector<Case> cases_of(const std::shared_ptr<const Scenario>& scenario, const Bindings& overrides) {
  std::size_t count = scenario->variants.size();
  for (const auto& axis : scenario->matrix) count *= axis.second.size();
  require_affordable(*scenario, count);
  require_short_values(*scenario, overrides);

  std::vector<Bindings> combinations(1);
  for (const auto& [name, value] : overrides) {
    if (scenario->parameters.contains(name)) combinations[0][name] = value;
  }
  for (const auto& [name, declared] : scenario->matrix) {
    const auto chosen = overrides.find(name);
    std::vector<Bindings> longer;
    for (const Bindings& bindings : combinations) {
      for (const std::string& value : chosen == overrides.end() ? declared : std::vector{chosen->second}) {
        longer.emplace_back(bindings)[name] = value;
      }
    }
    combinations = std::move(longer);
  }
  std::vector<Case> cases;
  for (const std::string& variant : scenario->variants) {
    for (const Bindings& bindings : combinations) cases.push_back(make_case(scenario, variant, bindings));
  }
  return cases;
}

Case case_from_text(const std::string& name, std::string text) {
  const auto scenario = parse_scenario(name, name, std::move(text));
  return make_case(scenario, scenario->variants.front(), {});
}

std::map<int, Environment> rank_environments(const Case& the_case, int ranks) {
  std::map<int, Environment> by_rank;
  std::uint64_t settings = 0;
  for (const RankSetting& setting : the_case.rank_settings) {
    at(*the_case.scenario->file, setting.place, [&] {
      const RankSet members(setting.ranks);
      members.require_within(the_case.max_ranks);
      const auto for_all = the_case.environment.find(setting.name);
      for (const int rank : members.members(ranks)) {
        const std::string& value =
            by_rank[rank]
                .emplace(setting.name,
                         for_all == the_case.environment.end() ? setting.value : for_all->second)
                .first->second;
        if (value != setting.value)
          throw InputError(strformat("rank {} gets two values for {}: {} and {}", rank, setting.name, value,
                                     setting.value));
        if (++settings > limits::kWords)
          throw InputError(strformat("over the limit of {} settings", limits::kWords));
      }
    });
  }
  return by_rank;
}

Isolation isolation_of(const Case& the_case, const Program& program) {
  // A kernel is loaded once in a process, and a worker never frees what ncclMemAlloc gave it.
  if (program.buffers_from_nccl ||
      program.any_step([](const Step& step) { return step.op == Op::lazy_kernel; }))
    return Isolation::process;
  if (the_case.isolation) return *the_case.isolation;
  const bool warm =
      std::ranges::all_of(program.steps, [](const auto& steps) { return steps[0].op == Op::warm_up; });
  const bool closes = program.any_step([](const Step& step) {
    return closes_comm(step.op) || step.op == Op::comm_shrink || step.op == Op::comm_revoke ||
           step.op == Op::exit;
  });
  return warm && !closes ? Isolation::none : Isolation::comms;
}

Deployment deployment_of(const Case& the_case, int ranks, Layout layout, bool shared_gpu) {
  Deployment deployment{the_case.layout.value_or(layout)};
  if (the_case.needs.shared_gpu || (shared_gpu && !the_case.needs.separate_gpus)) {
    deployment.device_of.assign(static_cast<std::size_t>(the_case.clamp_ranks(ranks)), 0);
  }
  return deployment;
}

}  // namespace scn
