#include "manual/manual.hpp"

namespace scn {
namespace {

// Bash breaks words at ':' and '=', so the word being completed is taken from the line itself.
constexpr std::string_view kPrologue =
    R"(# Bash completion for nccl-scenarios. Generated from the flag tables.
_nccl_scenarios() {
  local line=${COMP_LINE:0:COMP_POINT} flags='' choices='' scenarios=''
  local word=${line##* } previous=${COMP_WORDS[COMP_CWORD - 1]}
  COMPREPLY=()
  case ${COMP_WORDS[1]} in
)";

constexpr std::string_view kEpilogue = R"sh(  if [[ -z $choices && $word == -* ]]; then
    choices="$flags --help"
  elif [[ -z $choices && -n $scenarios ]]; then
    choices=$("$1" list --json - 2>/dev/null | grep -oE '"name": *"[a-zA-Z0-9_./:-]+"' | cut -d'"' -f4)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
  [[ $word != *:* || $COMP_WORDBREAKS != *:* ]] || COMPREPLY=("${COMPREPLY[@]#"${word%:*}":}")
}
complete -o default -F _nccl_scenarios nccl-scenarios nccl-scenarios-mpi
)sh";

/// A value such as "nccl|sim" lists its choices. For any other, such as "FILE", bash offers files.
std::string after_flag(const Flag& flag) {
  const bool listed = lowercase(flag.value) == flag.value && flag.value.find('|') != std::string_view::npos;
  return listed ? strformat("choices='{}'", join(split(flag.value, '|'), " ")) : "return";
}

std::string arm_for(const Command& command) {
  std::vector<std::string> flags;
  std::string values;
  for (const Flag& flag : command.flags()) {
    const auto names = flag_spellings(flag);
    flags.push_back(names.back());
    if (!flag.value.empty()) values += strformat("        {}) {} ;;\n", join(names, " | "), after_flag(flag));
  }
  const bool takes_names = command.words.find("NAME") != std::string_view::npos;
  return strformat("    {})\n      flags='{}'{}\n      case $previous in\n{}      esac ;;\n", command.name,
                   join(flags, " "), takes_names ? " scenarios=yes" : "", values);
}

}  // namespace

std::string bash_completion(const std::vector<Command>& commands) {
  std::string text(kPrologue);
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    text += arm_for(command);
    names.push_back(command.name);
  }
  text +=
      strformat("  esac\n  ((COMP_CWORD > 1)) || choices='{} --list --version --help'\n", join(names, " "));
  return text + std::string(kEpilogue);
}

}  // namespace scn
