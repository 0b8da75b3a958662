// The interface of tunerctl's commands. To add one, write a file in commands/,
// declare its Make function here, and list it in main.cc.
#pragma once

#include <memory>
#include <vector>

#include "base/status.h"
#include "client/ctl/flags/flags.h"
#include "client/ctl/flags/globals.h"
#include "client/ctl/output/console.h"

namespace tunerd::ctl {

enum class Exit { kDone = 0, kFailed = 1, kUsage = 2, kMiss = 3 };

class Command {
 public:
  struct Help {
    const char* name;
    const char* summary;
    std::vector<const char*> examples;  // Each without the program's name.
    // Ends the usage line, for words that the parser never sees.
    const char* more_usage = nullptr;
  };

  virtual ~Command() = default;

  virtual Help Declare(const Flags& flags) = 0;

  // An error is printed, and ends tunerctl with Exit::kUsage if it is
  // InvalidArgument and otherwise with Exit::kFailed.
  virtual absl::StatusOr<Exit> Run(const Globals& globals, Console& out) = 0;
};

std::unique_ptr<Command> MakeTuneCommand();
std::unique_ptr<Command> MakeQueryCommand();
std::unique_ptr<Command> MakeReportCommand();
std::unique_ptr<Command> MakeExplainCommand();
std::unique_ptr<Command> MakePinCommand();
std::unique_ptr<Command> MakeDenyCommand();
std::unique_ptr<Command> MakeRetuneCommand();
// For `run`, this removes the job (everything from "--" on) from the arguments,
// because CLI11 would read words such as "[a,b]" as its own syntax.
std::unique_ptr<Command> MakeRunCommand(int& argc, const char* const* argv);
std::unique_ptr<Command> MakeSavingsCommand();
std::unique_ptr<Command> MakeDumpCommand();
std::unique_ptr<Command> MakeClearCommand();
std::unique_ptr<Command> MakeExportCommand();
std::unique_ptr<Command> MakeImportCommand();
std::unique_ptr<Command> MakeStatusCommand();
std::unique_ptr<Command> MakeDoctorCommand();
std::unique_ptr<Command> MakeDrainCommand();
std::unique_ptr<Command> MakeStopCommand();
std::unique_ptr<Command> MakeLogsCommand();

// Parses the arguments, and runs the command that they name.
Exit RunCommandLine(int argc, const char* const* argv,
                    const std::vector<std::unique_ptr<Command>>& commands);

}  // namespace tunerd::ctl
