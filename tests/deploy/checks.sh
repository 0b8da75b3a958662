# shellcheck shell=bash
# What the checks of the packages share.
set -euo pipefail

passed=0

# expect SENTENCE COMMAND... ends the script, with the output, unless it succeeds.
expect() {
  local output
  if output=$("${@:2}" 2>&1); then
    echo "ok      $1"
    passed=$((passed + 1))
  else
    printf 'FAILED  %s\n$ %s\n%s\n%d passed, 1 failed\n' "$1" "${*:2}" "$output" "$passed"
    exit 1
  fi
}

finish() { echo "$passed passed, 0 failed"; }

# eventually COMMAND... tries it for up to a minute.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { "$@" && return || return; }
    sleep 0.1
  done
}

# prints PATTERN COMMAND... says whether it succeeds with a line that matches.
prints() {
  local output
  output=$("${@:2}") && echo "$output" && grep -qE -- "$1" <<<"$output"
}
