# shellcheck shell=bash
# What the commands of ./dev share.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
build=$(realpath -m "${TUNERD_BUILD_DIR:-$root/build}")
python_tools=$build/venv/bin

# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf 'dev: %s\n' "$*" >&2
  exit 1
}

wrong_usage() {
  printf 'dev: %s; see ./dev help\n' "$*" >&2
  exit 2
}

# How many compilers to run: one a core, and each may need 2 GiB.
jobs_count() {
  local cores by_memory
  cores=$(nproc)
  by_memory=$(awk '/^MemTotal:/ { print int($2 / 2097152) + 1 }' /proc/meminfo)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((cores < by_memory ? cores : by_memory))}"
}

# configure [CMAKE-OPTION...] sets up $build, quietly unless it fails.
configure() {
  mkdir -p "$build"
  if ! cmake -S "$root" -B "$build" -G Ninja "$@" >"$build/configure.log" 2>&1; then
    cat "$build/configure.log" >&2
    fail "CMake could not configure $build"
  fi
}

# build_for_other_machines [CMAKE-OPTION...] builds what goes into the tarball and
# the wheel, and sets $shipped to its build folder.
# shellcheck disable=SC2034  # Its callers read $shipped.
build_for_other_machines() {
  if [[ ${TUNERD_PORTABLE-} == 0 ]]; then
    shipped=$build
    "$root/scripts/build" "$@"
  elif command -v micromamba >/dev/null; then
    shipped=$build/portable
    "$root/scripts/portable" "$@"
  else
    shipped=$build
    "$root/scripts/build" "$@"
    say "This build needs a Linux about as new as this one. With micromamba" \
      "(https://mamba.readthedocs.io) on PATH, it would need only glibc 2.28."
  fi
}

# Puts pytest, ruff, mypy and the wheel's tools into $python_tools, unless they are there.
require_python_tools() {
  local wanted=$root/client/python/requirements-dev.txt venv=${python_tools%/bin}
  cmp -s "$wanted" "$venv/installed.txt" && return
  python3 -c 'import ensurepip' 2>/dev/null || require_packages venv
  say "Installing Python's tools into $venv"
  { python3 -m venv --clear "$venv" &&
    "$python_tools/pip" install --quiet --disable-pip-version-check -r "$wanted"; } ||
    fail "could not install what $wanted lists"
  cp "$wanted" "$venv/installed.txt"
}

# Repeats what CMake left out and how to get it, where it will be seen.
report_skipped() {
  sed -n 's/^-- \(Skipping .*\)/==> \1/p' "$build/configure.log" >&2
}
