#include "client/ctl/command.h"

#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/release.h"
#include "base/text.h"
#include "host/environment.h"
#include "host/files.h"

namespace tunerd::ctl {
namespace {

constexpr const char* kOverview = R"(
Examples:
  tunerctl tune examples/resnet50.csv
  tunerctl query examples/resnet50.csv --deterministic
  tunerctl dump --format csv
  tunerctl tune --help

Exit status: 0 done, 1 failed, 2 wrong usage or input, 3 a miss (query).)";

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

void DeclareGlobals(CLI::App& app, Globals& globals) {
  const Flags flags(app, "Options of every command");
  flags.Text("--socket", "PATH", globals.socket,
             "The daemon on this socket (or TUNERD_SOCKET)");
  flags.Parsed("--device", "GPU", globals.device, ParseDevice,
               "An ordinal, a UUID, or replay:FILE");
  flags.Switch("--system", globals.system,
               "Only the system's daemon and cache");
  flags.Switch("--user", globals.user, "Only your own daemon and cache");
  flags.Parsed("--format", "FORMAT", globals.format, ParseFormat,
               "table (the default), json or csv");
}

absl::Status SettleGlobals(Globals& globals) {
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
  if (!globals.names_daemon) globals.socket = EnvironmentValue("TUNERD_SOCKET");
  return absl::OkStatus();
}

std::string ExampleText(const Command::Help& help) {
  return "\nExamples:\n  tunerctl " +
         absl::StrJoin(help.examples, "\n  tunerctl ");
}

absl::StatusOr<Exit> ParseAndRun(
    int argc, const char* const* argv,
    const std::vector<std::unique_ptr<Command>>& commands, Console& out) {
  CLI::App app("Tunes cuDNN's convolutions, and shows what was found.",
               "tunerctl");
  app.set_version_flag("--version", absl::StrCat("tunerctl ", Release()));
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  Globals globals;
  DeclareGlobals(app, globals);
  Command* chosen = nullptr;
  std::vector<std::string> names;
  for (const std::unique_ptr<Command>& command : commands) {
    CLI::App& sub = *app.add_subcommand(absl::StrCat("new", names.size()));
    const Command::Help help = command->Declare(Flags(sub));
    sub.name(help.name)->description(help.summary)->group("Commands");
    sub.footer(ExampleText(help));
    sub.callback([&chosen, &command] { chosen = command.get(); });
    DeclareGlobals(sub, globals);
    names.emplace_back(help.name);
  }
  app.footer(kOverview);
  const std::string choices =
      "; the commands are " + absl::StrJoin(names, ", ");

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    out.Write(absl::StrCat(version.what(), "\n"));
    return Exit::kDone;
  } catch (const CLI::Success&) {
    out.Write(app.help());
    return Exit::kDone;
  } catch (const CLI::ExtrasError& error) {
    const std::vector<CLI::App*> given = app.get_subcommands();
    return absl::InvalidArgumentError(absl::StrCat(
        "did not expect ", Quoted(absl::StrJoin(app.remaining(true), " ")),
        given.empty()
            ? choices
            : "; see tunerctl " + given.front()->get_name() + " --help"));
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  if (chosen == nullptr) {
    return absl::InvalidArgumentError("name a command, or --help" + choices);
  }
  RETURN_IF_ERROR(SettleGlobals(globals));
  return chosen->Run(globals, out);
}

}  // namespace

Flags::Flags(CLI::App& app, std::string group)
    : app_(&app), group_(std::move(group)) {}

Flags Flags::Group(const std::string& title) const {
  return Flags(*app_, title);
}

void Flags::Switch(const std::string& name, bool& target,
                   const std::string& help) const {
  app_->add_flag(name, target, help)->group(group_);
}

void Flags::Value(const std::string& name, const std::string& value_name,
                  const std::string& help, Setter set) const {
  // The parser's own conversions would read "[3,3]" as two values.
  auto take = [name, set = std::move(set)](const CLI::results_t& values) {
    if (values.size() > 1) throw CLI::ValidationError(name, "is given twice");
    if (values.front().empty()) throw CLI::ValidationError(name, "is empty");
    const absl::Status status = set(values.front());
    if (status.ok()) return true;
    throw CLI::ValidationError(name, std::string(status.message()));
  };
  app_->add_option(name, CLI::callback_t(std::move(take)), help)
      ->type_name(value_name)
      ->take_all()
      ->group(group_);
}

void Flags::Text(const std::string& name, const std::string& value_name,
                 std::string& target, const std::string& help) const {
  Value(name, value_name, help, [&target](absl::string_view text) {
    target = std::string(text);
    return absl::OkStatus();
  });
}

Exit RunCommandLine(int argc, const char* const* argv,
                    const std::vector<std::unique_ptr<Command>>& commands) {
  Console out(stdout, stderr);
  const absl::StatusOr<Exit> exit = ParseAndRun(argc, argv, commands, out);
  if (!exit.ok()) out.Fault(exit.status());
  if (!out.Finish()) return Exit::kFailed;
  return exit.value_or(absl::IsInvalidArgument(exit.status()) ? Exit::kUsage
                                                              : Exit::kFailed);
}

}  // namespace tunerd::ctl
