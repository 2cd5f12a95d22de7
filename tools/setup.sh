# shellcheck shell=bash
# What run-suite, run-tests and .ci/run share. Their own messages go to standard error, so `--json -` stays clean.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

say() { printf '%s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }

apt_get() {
  local prefix=(env DEBIAN_FRONTEND=noninteractive)
  if [ "$(id -u)" != 0 ]; then
    have sudo || { say "Without sudo, an administrator must run: apt-get $*"; return 1; }
    prefix=(sudo "${prefix[@]}")
  fi
  "${prefix[@]}" apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2
}

# One stale repository fails the update, and need not stop the installation.
update_package_lists() {
  [ -n "${lists_updated:-}" ] || apt_get update || true
  lists_updated=yes
}

install_missing() {
  have dpkg-query || { say "Not Debian or Ubuntu: assuming the equivalents of $*"; return; }
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  say "Installing ${missing[*]}"
  update_package_lists
  apt_get install -y --no-install-recommends --no-remove "${missing[@]}" || exit 3
}

# install_build_packages [MORE...]
install_build_packages() {
  have cmake || set -- cmake "$@"
  install_missing g++ ninja-build libboost-thread-dev libboost-program-options-dev libfmt-dev \
    nlohmann-json3-dev libpugixml-dev zlib1g-dev pkg-config libre2-dev libarchive-dev libzstd-dev "$@"
}

# The end-to-end tests spend much of their time waiting for staged hangs, so more of them run than there are cores.
test_jobs() { echo $((2 * $(nproc))); }

# configure DIRECTORY [CMAKE ARGUMENTS...]. A directory that exists keeps its generator.
configure() {
  CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$root/$1" --log-level=NOTICE "${@:2}" >&2
}

# build DIRECTORY [CMAKE ARGUMENTS...]
build() {
  cmake --build "$root/$1" --parallel "$(nproc)" "${@:2}" >&2
}
