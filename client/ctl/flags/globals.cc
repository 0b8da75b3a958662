#include "client/ctl/flags/globals.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "client/job/variables.h"
#include "host/files.h"

namespace tunerd::ctl {
namespace {

absl::StatusOr<std::string> ParseDevice(absl::string_view text) {
  if (absl::ConsumePrefix(&text, "replay:")) {
    const std::string file(text);
    if (!file.empty() && PathExists(file)) return "replay:" + Canonical(file);
    return absl::InvalidArgumentError("there is no recording " + Quoted(file));
  }
  if (absl::StartsWith(text, "GPU-") || absl::StartsWith(text, "MIG-") ||
      text.find_first_not_of("0123456789") == text.npos) {
    return std::string(text);
  }
  return absl::InvalidArgumentError(
      Quoted(text) +
      " is not an ordinal, GPU-<uuid>, MIG-<uuid> or replay:FILE");
}

}  // namespace

void DeclareGlobals(const Flags& command_flags, Globals& globals) {
  const Flags flags = command_flags.Group("Options of every command");
  flags.Text(
      "--socket", "PATH", globals.socket,
      absl::StrCat("The daemon on this socket (or ", kSocketVariable, ")"));
  flags.Parsed("--device", "GPU", globals.device, ParseDevice,
               "An ordinal, a UUID, or replay:FILE");
  flags.Switch("--system", globals.system,
               "Only the system's daemon and cache");
  flags.Switch("--user", globals.user, "Only your own daemon and cache");
  flags.Parsed("--format", "FORMAT", globals.format, ParseFormat,
               "table (the default), json or csv");
}

absl::Status ResolveGlobals(Globals& globals) {
  const bool chosen = !globals.device.empty() || globals.system || globals.user;
  if (chosen && !globals.socket.empty()) {
    return absl::InvalidArgumentError(
        "--socket names one daemon, so it does not go with --device, --system "
        "or --user");
  }
  if (globals.system && globals.user) {
    return absl::InvalidArgumentError("give either --system or --user");
  }
  if (absl::StartsWith(globals.device, "replay:")) {
    if (globals.system) {
      return absl::InvalidArgumentError(
          "a recording is played by your own daemon; leave --system out");
    }
    globals.user = true;
  }
  globals.names_daemon = chosen || !globals.socket.empty();
  if (!globals.names_daemon) globals.socket = ReadVariable(kSocketVariable);
  return absl::OkStatus();
}

}  // namespace tunerd::ctl
