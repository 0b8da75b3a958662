// What a command of tunerctl is. Each has a file of its own, and a line in
// main.cc.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "client/ctl/output/console.h"

namespace CLI {
class App;
}  // namespace CLI

namespace tunerd::ctl {

enum class Exit { kDone = 0, kFailed = 1, kUsage = 2, kMiss = 3 };

// The flags that every command takes. An empty string was not given.
struct Globals {
  // --socket, or TUNERD_SOCKET unless another flag chooses a daemon.
  std::string socket;
  std::string device;  // An ordinal, a UUID, or "replay:" and an absolute path.
  bool system = false;
  bool user = false;
  bool names_daemon = false;  // One of these four flags was given.
  Format format = Format::kTable;
};

// Declares a command's flags, with the parser's headers kept out of sight. The
// targets must outlive the parse.
class Flags {
 public:
  using Setter = std::function<absl::Status(absl::string_view)>;

  explicit Flags(CLI::App& app, std::string group = "Options");

  // For flags that --help lists under `title`.
  Flags Group(const std::string& title) const;

  void Switch(const std::string& name, bool& target,
              const std::string& help) const;

  // A name without dashes is an operand. An empty value is refused: it is
  // usually a shell variable that was not set.
  void Value(const std::string& name, const std::string& value_name,
             const std::string& help, Setter set) const;

  void Text(const std::string& name, const std::string& value_name,
            std::string& target, const std::string& help) const;

  // `parse` returns a StatusOr of what `target` holds.
  template <typename Target, typename Parse>
  void Parsed(const std::string& name, const std::string& value_name,
              Target& target, Parse parse, const std::string& help) const {
    Value(name, value_name, help, [&target, parse](absl::string_view text) {
      ASSIGN_OR_RETURN(target, parse(text));
      return absl::OkStatus();
    });
  }

 private:
  CLI::App* app_;
  std::string group_;
};

class Command {
 public:
  struct Help {
    const char* name;
    const char* summary;
    std::vector<const char*> examples;  // Each without the program's name.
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
// If the command is `run`, takes the job, from "--" on, off the arguments: the
// parser would read words such as "[a,b]" as its own syntax.
std::unique_ptr<Command> MakeRunCommand(int& argc, const char* const* argv);
std::unique_ptr<Command> MakeDumpCommand();
std::unique_ptr<Command> MakeClearCommand();
std::unique_ptr<Command> MakeExportCommand();
std::unique_ptr<Command> MakeImportCommand();
std::unique_ptr<Command> MakeStatusCommand();
std::unique_ptr<Command> MakeDoctorCommand();
std::unique_ptr<Command> MakeDrainCommand();

// Parses the arguments, and runs the command that they name.
Exit RunCommandLine(int argc, const char* const* argv,
                    const std::vector<std::unique_ptr<Command>>& commands);

}  // namespace tunerd::ctl
