#include "scenarios/language/comm_scope.hpp"

#include <algorithm>

#include "scenarios/program/limits.hpp"

namespace scn {
namespace {

int config_value(std::string_view key, const std::string& value) {
  constexpr int kMostCtas = 64;
  if (key == "split_share") return parse_yes_no(value) ? 1 : 0;
  if (key == "cta_policy") {
    const auto* policy = std::ranges::find(kCtaPolicies, value);
    if (policy == kCtaPolicies.end())
      throw InputError(strformat("cta_policy= is one of {}", join(kCtaPolicies, ", ")));
    return static_cast<int>(policy - kCtaPolicies.begin());
  }
  const std::int64_t ctas = Expression(value).constant();
  if (ctas < 1 || ctas > kMostCtas) throw InputError(strformat("{}= is from 1 to {}", key, kMostCtas));
  return static_cast<int>(ctas);
}

void set_option(Comm& comm, std::string_view assignment, int ranks, int max_ranks) {
  const auto [key, value] = split_assignment(assignment);
  if (key == "blocking") {
    comm.blocking = parse_yes_no(value);
  } else if (key == "init") {
    if (value != "manual" && value != "set-up") throw InputError("init= is manual or set-up");
    comm.origin = value == "manual" ? Comm::Origin::manual : Comm::Origin::set_up;
  } else if (key == "ranks") {
    if (comm.name == "world") throw InputError("world holds every rank");
    const RankSet members(value);
    members.require_within(max_ranks);
    comm.set_members(members.members(ranks));
    if (comm.size() == 0) throw InputError(strformat("'{}' has no member among {} ranks", comm.name, ranks));
  } else if (key == "scalable") {
    if (parse_yes_no(value)) comm.config[key] = 1;
  } else if (std::ranges::count(kConfigFields, key, &ConfigField::name) != 0) {
    comm.config[key] = config_value(key, value);
  } else {
    constexpr auto kKeys = spellings("ranks", "init", "blocking", "scalable", "split_share", "min_ctas",
                                     "max_ctas", "cta_policy");
    throw InputError(
        strformat("unknown option '{}' (comm takes {}=){}", key, join(kKeys, "=, "), suggestion(key, kKeys)));
  }
}

}  // namespace

void CommScope::declare(const std::vector<Word>& words, int max_ranks) {
  const SourceFile& file = *program_.source;
  Comm comm(at(file, words[1].place, [&] { return parse_name(words[1].text); }), {});
  for (std::size_t i = 2; i < words.size(); ++i) {
    at(file, words[i].place,
       [&] { set_option(comm, lowercase(words[i].text), program_.ranks(), max_ranks); });
  }
  if (const CommConfig& config = comm.config;
      config.contains("min_ctas") &&
      (!config.contains("max_ctas") || config.at("max_ctas") < config.at("min_ctas")))
    file.fail(words[1].place, "NCCL takes min_ctas= only with a max_ctas= that is no smaller");
  if (comm.size() == 0) comm.set_members(program_.comms[kWorld].members());
  at(file, words[1].place, [&] {
    const Names::CommSlot slot = names_.comm_slot(comm.name);
    if (comm.name == "world") {
      program_.comms[kWorld] = std::move(comm);
    } else if (declared_.contains(slot)) {
      throw InputError(strformat("communicator '{}' is declared twice", comm.name));
    } else {
      declared_[slot] = names_.add_comm(std::move(comm));
    }
  });
}

void CommScope::begin_rank(int rank) {
  rank_ = rank;
  made_.clear();
  freed_.clear();
  splits_.clear();
  shrinks_.clear();
}

CommScope::Binding CommScope::lookup(Names::CommSlot slot, SourceLocation place) const {
  const std::string& name = names_.slot_name(slot);
  if (const auto found = made_.find(slot); found != made_.end()) {
    if (found->second.state == Binding::State::left_out)
      program_.source->fail(place, strformat("rank {} was left out of '{}'", rank_, name));
    return found->second;
  }
  if (slot == 0) return {Binding::State::known, kWorld};
  if (const auto found = declared_.find(slot); found != declared_.end())
    return {Binding::State::known, found->second};
  program_.source->fail(
      place,
      strformat("rank {} has no communicator '{}' here: declare it with `comm {}`, or split it off first{}",
                rank_, name, name, names_.comm_suggestion(slot)));
}

const Comm* CommScope::find(Names::CommSlot slot, SourceLocation place) const {
  const Binding binding = lookup(slot, place);
  if (binding.state == Binding::State::pending) return nullptr;
  const Comm& comm = program_.comms[binding.comm];
  if (comm.local_rank(rank_) < 0)
    program_.source->fail(place, strformat("rank {} is not a member of communicator '{}'", rank_, comm.name));
  return &comm;
}

/// A declared communicator that is made again is a new one with the same name and members.
void CommScope::follow_life(const StepForm& form) {
  if (releases_comm(form.step.op) && declared_.contains(form.comm)) freed_.insert(form.comm);
  if (form.step.op != Op::comm_init || freed_.erase(form.comm) == 0) return;
  const CommId old = lookup(form.comm, form.comm_place).comm;
  if (!successors_.contains(old)) {
    Comm successor = program_.comms[old];
    successor.origin = Comm::Origin::manual;
    successor.parent = kNoComm;
    successors_[old] =
        at(*program_.source, form.comm_place, [&] { return names_.add_comm(std::move(successor)); });
  }
  made_[form.comm] = {Binding::State::known, successors_[old]};
}

/// A rank that joins names the parent too, but does not have it.
void CommScope::follow_growth(const StepForm& form, CommId grown) {
  const auto fail = [&](const std::string& message) { program_.source->fail(form.comm_place, message); };
  if (parents_.try_emplace(grown, form.parent, form.comm_place).first->second.first != form.parent)
    fail("every rank's comm_init of a communicator needs the same parent=, or none");
  if (!form.parent) return;
  const auto made = made_.find(*form.parent);
  if (made == made_.end() ? !declared_.contains(*form.parent) : made->second.state != Binding::State::known)
    return;
  const CommId id = lookup(*form.parent, form.comm_place).comm;
  const Comm& parent = program_.comms[id];
  Comm& comm = program_.comms[grown];
  // The parts of a split share a name, and the ranks of another part join.
  if (parent.local_rank(rank_) < 0 ||
      (parent.origin == Comm::Origin::split && parent.local_rank(comm.member(0)) < 0))
    return;
  if (parent.size() >= comm.size() || (comm.parent != kNoComm && comm.parent != id) ||
      !std::equal(parent.members().begin(), parent.members().end(), comm.members().begin()))
    fail(strformat("'{}' must hold the ranks of '{}' in their order, and then new ones", comm.name,
                   parent.name));
  if (!comm.blocking || !comm.config.empty())
    fail("a communicator that is grown takes its options from its parent, so it can have none");
  comm.parent = id;
}

void CommScope::check_parents() const {
  for (const auto& [grown, init] : parents_) {
    if (init.first && program_.comms[grown].parent == kNoComm)
      program_.source->fail(init.second,
                            strformat("no rank has a communicator '{}' here{}", names_.slot_name(*init.first),
                                      names_.comm_suggestion(*init.first)));
  }
}

std::optional<Step> CommScope::instantiate(const StepForm& form) {
  const SourceFile& file = *program_.source;
  follow_life(form);
  const Binding binding = lookup(form.comm, form.comm_place);
  const bool makes_comm = operation(form.step.op).subject == Subject::new_comm;
  if (makes_comm && declared_.contains(form.new_comm)) {
    file.fail({form.step.line, 0},
              strformat("'{}' is a declared communicator; a new one needs a name of its own",
                        names_.slot_name(form.new_comm)));
  }
  if (binding.state == Binding::State::pending) {
    if (makes_comm) made_[form.new_comm] = binding;
    return std::nullopt;
  }
  const Comm& comm = program_.comms[binding.comm];
  const int local = comm.local_rank(rank_);
  if (local < 0) {
    file.fail(form.comm_place, strformat("rank {} is not a member of communicator '{}'", rank_, comm.name));
  }
  if (form.step.op == Op::comm_init) follow_growth(form, binding.comm);
  StepForm::Instance call = form.on(file, local, comm.size());
  call.step.comm = binding.comm;
  if (makes_comm) {
    const Binding child = at(file, {form.step.line, 0}, [&] {
      return form.excluded ? shrink(form, binding.comm, local) : split(form, call, local);
    });
    made_[form.new_comm] = child;
    call.step.object = child.comm;
  }
  return call.step;
}

CommScope::Binding CommScope::split(const StepForm& form, const StepForm::Instance& call, int parent_rank) {
  const PartKey key{call.step.comm, splits_[call.step.comm]++, call.color};
  if (call.color < 0) return {Binding::State::left_out};
  if (const auto found = parts_.find(key); found != parts_.end())
    return {Binding::State::known, found->second};
  if (passes_ == limits::kNesting) throw InputError(strformat("over {} levels of splits", limits::kNesting));
  if (new_parts_.size() > limits::kComms)
    throw InputError(strformat("over the limit of {} communicators", limits::kComms));
  NewPart& part =
      new_parts_.try_emplace(key, NewPart{names_.slot_name(form.new_comm), form.step.line, {}}).first->second;
  part.joiners.push_back({call.step.peer, parent_rank});
  return {Binding::State::pending};
}

CommScope::Binding CommScope::shrink(const StepForm& form, CommId parent, int parent_rank) {
  const int size = program_.comms[parent].size();
  form.excluded->require_within(size);
  std::vector<int> excluded = form.excluded->members(size);
  std::ranges::sort(excluded);
  if (excluded.empty()) throw InputError("comm_shrink must exclude a rank");
  if (std::ranges::binary_search(excluded, parent_rank)) {
    throw InputError(strformat("rank {} is excluded, so it must not call comm_shrink", rank_));
  }
  const auto [found, added] =
      shrunk_.try_emplace({parent, shrinks_[{parent, excluded}]++, excluded}, kNoComm);
  if (added) {
    std::vector<int> kept;
    for (int local = 0; local < size; ++local) {
      if (!std::ranges::binary_search(excluded, local)) kept.push_back(local);
    }
    found->second = add_child(names_.slot_name(form.new_comm), parent, std::move(kept), Comm::Origin::shrink);
  }
  return {Binding::State::known, found->second};
}

/// `members` are ranks of the parent.
CommId CommScope::add_child(const std::string& name, CommId parent, std::vector<int> members,
                            Comm::Origin origin) {
  for (int& member : members) member = program_.comms[parent].member(member);
  Comm child(name, std::move(members), origin);
  child.parent = parent;
  return names_.add_comm(std::move(child));
}

void CommScope::end_pass() {
  for (auto& entry : new_parts_) {
    NewPart& part = entry.second;
    std::ranges::sort(part.joiners);
    std::vector<int> members;
    members.reserve(part.joiners.size());
    for (const Joiner& joiner : part.joiners) members.push_back(joiner.parent_rank);
    parts_[entry.first] = at(*program_.source, {part.line, 0}, [&] {
      return add_child(part.name, std::get<0>(entry.first), std::move(members), Comm::Origin::split);
    });
  }
  new_parts_.clear();
  ++passes_;
}

}  // namespace scn
