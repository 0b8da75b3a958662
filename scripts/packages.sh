# shellcheck shell=bash
# The Debian and Ubuntu packages that each kind of work needs.

packages_for() {
  case $1 in
    build)
      echo g++ cmake ninja-build ccache mold pkg-config \
        libgrpc++-dev protobuf-compiler-grpc libprotobuf-dev protobuf-compiler \
        libabsl-dev libsqlite3-dev libcli11-dev libspdlog-dev libsystemd-dev \
        prometheus-cpp-dev libhiredis-dev liburiparser-dev libutf8proc-dev rapidjson-dev
      ;;
    test) echo libgtest-dev libgmock-dev librapidcheck-dev redis-server python3 systemd zsh groff-base help2man ;;
    fuzz) echo clang-16 libclang-rt-16-dev ;;
    lint) echo clang-format-16 clang-tidy-16 shellcheck git python3 ;;
    package) echo binutils patchelf dpkg-dev python3 help2man ;;
    check_wheel) echo git python3-venv ;;
    check_service) echo debootstrap systemd-container ;;
    venv) echo python3-venv ;;
    bundle) echo binutils patchelf python3 ;;
  esac
}

is_installed() {
  # shellcheck disable=SC2016  # dpkg expands it.
  [[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$1" 2>/dev/null) =~ (^| )installed ]]
}

is_supported_system() {
  # shellcheck source=/dev/null
  [[ $(source /etc/os-release 2>/dev/null && echo "$ID ${VERSION_ID-}") =~ ^(debian 12|ubuntu 24\.04)$ ]]
}

# require_packages KIND... installs what is missing, or on other systems lists it.
require_packages() {
  local kind package missing=()
  for package in $(for kind; do packages_for "$kind"; done | xargs -n1 | sort -u); do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ! is_supported_system; then
    say "Packages are installed for you on Debian 12 and Ubuntu 24.04 only." \
      "Here you need the likes of: ${missing[*]}"
    return 0
  fi
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      fail "ask an administrator to run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "Installing with apt-get: ${missing[*]}"
  # Someone else's broken repository fails the update, yet need not stop us.
  "${apt[@]}" update || true
  "${apt[@]}" install --yes --no-install-recommends --no-remove "${missing[@]}" >/dev/null ||
    fail "could not install them; run: sudo apt-get install ${missing[*]}"
}
