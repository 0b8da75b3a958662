#include <csignal>

#include "client/ctl/command.h"

int main(int argc, char** argv) {
  namespace ctl = tunerd::ctl;
  // When the reader of a pipe exits, the write then fails and ends the command.
  // Unlike SIG_IGN, a handler does not outlast exec, so the job of `run` starts
  // with what our caller chose.
  if (std::signal(SIGPIPE, [](int) {}) == SIG_IGN) {
    std::signal(SIGPIPE, SIG_IGN);
  }
  std::vector<std::unique_ptr<ctl::Command>> commands;
  commands.push_back(ctl::MakeTuneCommand());
  commands.push_back(ctl::MakeQueryCommand());
  commands.push_back(ctl::MakeReportCommand());
  commands.push_back(ctl::MakeExplainCommand());
  commands.push_back(ctl::MakePinCommand());
  commands.push_back(ctl::MakeDenyCommand());
  commands.push_back(ctl::MakeRetuneCommand());
  commands.push_back(ctl::MakeRunCommand(argc, argv));
  commands.push_back(ctl::MakeSavingsCommand());
  commands.push_back(ctl::MakeDumpCommand());
  commands.push_back(ctl::MakeClearCommand());
  commands.push_back(ctl::MakeExportCommand());
  commands.push_back(ctl::MakeImportCommand());
  commands.push_back(ctl::MakeStatusCommand());
  commands.push_back(ctl::MakeDoctorCommand());
  commands.push_back(ctl::MakeDrainCommand());
  commands.push_back(ctl::MakeStopCommand());
  commands.push_back(ctl::MakeLogsCommand());
  return static_cast<int>(ctl::RunCommandLine(argc, argv, commands));
}
