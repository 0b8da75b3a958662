#include "client/ctl/command.h"

#include <algorithm>
#include <memory>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
#include "base/help_formatter.h"
#include "base/release.h"
#include "base/text.h"

namespace tunerd::ctl {
namespace {

constexpr const char* kOverview = R"(
Examples:
  tunerctl tune examples/resnet50.csv
  tunerctl query examples/resnet50.csv --deterministic
  tunerctl dump --format csv
  tunerctl help tune

Exit status: 0 done, 1 failed, 2 wrong usage or input, 3 a miss (query).)";

std::string ExampleText(const Command::Help& help) {
  return "\nExamples:\n  tunerctl " +
         absl::StrJoin(help.examples, "\n  tunerctl ");
}

class MoreUsageFormatter : public HelpFormatter {
 public:
  explicit MoreUsageFormatter(const char* more) : more_(more) {}

  std::string make_usage(const CLI::App* app, std::string name) const override {
    std::string usage = HelpFormatter::make_usage(app, std::move(name));
    return usage.insert(usage.find_last_not_of('\n') + 1,
                        absl::StrCat(" ", more_));
  }

 private:
  const char* more_;
};

// `help` is no Command, because it needs the parser.
CLI::App& DeclareHelp(CLI::App& app, std::string& topic, Globals& globals) {
  CLI::App& sub =
      *app.add_subcommand("help", "Show this list, or a command's flags");
  sub.group("Commands")
      ->footer(ExampleText({.examples = {"help", "help tune"}}));
  Flags(sub).Text("COMMAND", "", topic, "The command to describe");
  DeclareGlobals(Flags(sub), globals);
  return sub;
}

absl::StatusOr<Exit> ParseAndRun(
    int argc, const char* const* argv,
    const std::vector<std::unique_ptr<Command>>& commands, Console& out) {
  CLI::App app("Tunes cuDNN's convolutions, and shows what was found.",
               "tunerctl");
  app.set_version_flag("--version", absl::StrCat("tunerctl ", Release()));
  app.require_subcommand(0, 1);
  app.formatter(std::make_shared<HelpFormatter>());
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  Globals globals;
  DeclareGlobals(Flags(app), globals);
  Command* chosen = nullptr;
  std::vector<std::string> names;
  for (const std::unique_ptr<Command>& command : commands) {
    CLI::App& sub = *app.add_subcommand(absl::StrCat("new", names.size()));
    const Command::Help about = command->Declare(Flags(sub));
    sub.name(about.name)->description(about.summary)->group("Commands");
    sub.footer(ExampleText(about));
    if (about.more_usage != nullptr) {
      sub.formatter(std::make_shared<MoreUsageFormatter>(about.more_usage));
    }
    sub.callback([&chosen, &command] { chosen = command.get(); });
    DeclareGlobals(Flags(sub), globals);
    names.emplace_back(about.name);
  }
  std::string topic;
  CLI::App& help = DeclareHelp(app, topic, globals);
  names.push_back(help.get_name());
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
  if (help.parsed()) {
    if (!topic.empty() && std::ranges::count(names, topic) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("there is no command ", Quoted(topic), choices));
    }
    app.clear();  // Or the overview would be the help of `help`.
    out.Write(topic.empty() ? app.help()
                            : app.get_subcommand(topic)->help(app.get_name()));
    return Exit::kDone;
  }
  if (chosen == nullptr) {
    return absl::InvalidArgumentError("name a command, or --help" + choices);
  }
  RETURN_IF_ERROR(ResolveGlobals(globals));
  return chosen->Run(globals, out);
}

}  // namespace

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
