# shellcheck shell=bash
# What the two compatibility checks share: a temporary folder, which becomes the
# current one, and today's daemon in it. `./dev compat-check` runs both.
tests=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=tests/deploy/checks.sh
source "$tests/deploy/checks.sh"

build=$(realpath -e "$1")

# Not in TMPDIR, which may be too long for a socket.
work=$(mktemp -d /tmp/tunerd-compat.XXXXXX)
cd "$work" || exit
unset "${!TUNERD_@}"
export TUNERD_SOCKET=$work/tunerd.sock TUNERD_DB=$work/cache.db
export XDG_RUNTIME_DIR=$work XDG_CACHE_HOME=$work
daemon=

start_daemon() {
  "$build/bin/tunerd" --user "$@" 2>"$work/log" &
  daemon=$!
  eventually test -S "$TUNERD_SOCKET"
  eventually test -S "$TUNERD_SOCKET.admin"
}

clean_up() {
  local status=$?
  if [[ -n $daemon ]]; then
    kill "$daemon" 2>/dev/null || true
    wait "$daemon" || true
    ((status == 0)) || cat "$work/log" >&2
  fi
  rm -rf "$work"
}
trap clean_up EXIT
