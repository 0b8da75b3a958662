#include "server/common/options.h"

#include <unistd.h>

#include <functional>
#include <memory>
#include <sstream>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/help_formatter.h"
#include "base/release.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"

namespace tunerd {
namespace {

constexpr int kUsageError = 2;
constexpr std::streamsize kMaxConfigBytes = 1 << 20;

// Adds a flag whose text `parse` checks and stores.
CLI::Option* AddParsed(CLI::App& app, const std::string& name,
                       const std::string& help,
                       std::function<absl::Status(const std::string&)> parse) {
  return app.add_option_function<std::string>(
      name,
      [name, parse = std::move(parse)](const std::string& text) {
        if (const absl::Status status = parse(text); !status.ok()) {
          throw CLI::ValidationError(name, std::string(status.message()));
        }
      },
      help);
}

// A number in (0, max]. CLI11's own range check lets NaN through.
absl::StatusOr<double> ParsePositive(const std::string& text, double max) {
  double value = 0;
  if (absl::SimpleAtod(text, &value) && value > 0 && value <= max) return value;
  return absl::InvalidArgumentError(absl::StrCat(
      "must be a number above 0 and at most ", max, ", not \"", text, "\""));
}

void AddSeconds(CLI::App& app, const std::string& name, absl::Duration& value,
                const std::string& help) {
  AddParsed(app, name, help,
            [&value](const std::string& text) -> absl::Status {
              ASSIGN_OR_RETURN(const double seconds, ParsePositive(text, 1e9));
              value = absl::Seconds(seconds);
              return absl::OkStatus();
            })
      ->type_name("SECONDS")
      ->default_str(value == absl::InfiniteDuration()
                        ? "never"
                        : absl::StrCat(absl::ToDoubleSeconds(value)));
}

void AddSize(CLI::App& app, const std::string& name, uint64_t& value,
             const std::string& help) {
  AddParsed(app, name, help,
            [&value](const std::string& text) -> absl::Status {
              ASSIGN_OR_RETURN(value, ParseBytes(text));
              return absl::OkStatus();
            })
      ->type_name("SIZE")
      ->default_str(FormatBytes(value));
}

void AddCount(CLI::App& app, const std::string& name, int& value, int min,
              int max, const std::string& help) {
  app.add_option(name, value, help)
      ->check(CLI::Range(min, max).description(""))
      ->type_name("N")
      ->capture_default_str();
}

void AddPlaceFlags(CLI::App& app, DaemonOptions& options) {
  app.add_option("--device", options.device,
                 "An ordinal as nvidia-smi counts, GPU-<uuid>, MIG-<uuid> or "
                 "replay:FILE")
      ->capture_default_str();
  app.add_option("--db", options.db, "The cache")
      ->type_name("FILE")
      ->envname("TUNERD_DB");
  app.add_option("--socket", options.socket,
                 "The clients' socket; the owner's is PATH.admin")
      ->type_name("PATH")
      ->envname("TUNERD_SOCKET");
  app.add_option("--cudnn-dir", options.cudnn_dirs,
                 "A cuDNN to sweep with; repeatable (default: the system's)")
      ->type_name("DIR");
  CLI::Option* system =
      app.add_flag("--system", options.system,
                   "Serve all users, from the system's paths (root's default)");
  app.add_flag("--user", options.user,
               "Serve this user alone, with any cuDNN that a client names")
      ->excludes(system);
  app.add_option("--remote", options.remote,
                 "The shared tier: redis://HOST[:PORT] or file:///FOLDER")
      ->type_name("URL")
      ->envname("TUNERD_REMOTE");
  app.add_option("--remote-password-file", options.remote_password_file,
                 "The file whose first line is Redis's password")
      ->type_name("FILE")
      ->envname("TUNERD_REMOTE_PASSWORD_FILE");
  app.add_option("--metrics", options.metrics,
                 "Serve Prometheus's metrics at http://HOST:PORT/metrics")
      ->type_name("HOST:PORT");
}

void AddSweepFlags(CLI::App& app, DaemonOptions& options) {
  SweepOptions& sweep = options.sweep;
  AddCount(app, "--warmup", sweep.warmup, 0, 1000,
           "Discarded runs of a kernel before it is timed");
  AddSize(app, "--reserve", sweep.reserve_bytes,
          "Free GPU memory that a sweep leaves alone");
  AddParsed(app, "--memory-fraction",
            "The part of the remaining memory that a sweep may use",
            [&sweep](const std::string& text) -> absl::Status {
              ASSIGN_OR_RETURN(sweep.memory_fraction, ParsePositive(text, 1));
              return absl::OkStatus();
            })
      ->type_name("FRACTION")
      ->default_str(absl::StrCat(sweep.memory_fraction));
  AddSeconds(app, "--candidate-timeout", sweep.candidate_timeout,
             "How long one run of one kernel may take");
  AddSeconds(app, "--sweep-timeout", sweep.deadline,
             "How long a sweep may take; a deep one gets its budget on top");
  app.add_flag("--deepen", options.deepen,
               "Improve quick and provisional entries while the GPU is free");
  app.add_option("--record", options.record,
                 "Append each sweep to a recording, for --device replay:FILE")
      ->type_name("FILE");
  app.add_option("--worker", options.worker,
                 "The program to run in place of tunerd-worker")
      ->type_name("PATH");
}

void AddLimitFlags(CLI::App& app, DaemonOptions& options) {
  AddSeconds(app, "--worker-idle", options.worker_idle,
             "How long an idle worker stays on the GPU");
  AddSeconds(app, "--idle-exit", options.idle_exit,
             "Exit after this long without a call or a sweep");
  AddCount(app, "--max-queue", options.max_queue, 1, 1 << 20,
           "Sweeps in the queue");
  AddCount(app, "--max-waiting-calls", options.max_waiting_calls, 1, 1 << 20,
           "Calls that wait for sweeps");
  AddSize(app, "--max-cache-size", options.cache.max_bytes,
          "Above this, the cache evicts entries that were seldom used");
}

// CLI11's format, with errors that name the file and the cause.
class ConfigFile : public CLI::ConfigTOML {
 public:
  explicit ConfigFile(const CLI::App& app) : app_(app) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    const std::string text = ReadText(input);
    std::istringstream copy(text);
    std::vector<CLI::ConfigItem> settings = CLI::ConfigTOML::from_config(copy);
    for (const CLI::ConfigItem& item : settings) {
      if (item.name == "++" || item.name == "--") continue;  // A section.
      const std::string flag = "--" + item.fullname();
      const CLI::Option* option = app_.get_option_no_throw(flag);
      if (option == nullptr) {
        throw CLI::ConfigError(
            absl::StrCat(Path(), ": unknown setting \"", item.fullname(),
                         "\"; settings are the flags without their first two "
                         "dashes, as in: cudnn-dir = DIR"));
      }
      if (option->count() == 0) flags_.push_back(flag);
    }
    for (const absl::string_view line : absl::StrSplit(text, '\n'))
      CheckQuotes(line);
    return settings;
  }

  // "FILE: " if `error` is about a flag that the file has set.
  std::string Blame(const CLI::Error& error) const {
    for (const std::string& flag : flags_) {
      for (const absl::string_view word :
           absl::StrSplit(error.what(), absl::ByAnyChar(" :"))) {
        if (word == flag) return Path() + ": ";
      }
    }
    return "";
  }

 private:
  std::string Path() const { return app_.get_config_ptr()->as<std::string>(); }

  std::string ReadText(std::istream& input) const {
    std::string bytes(kMaxConfigBytes + 1, '\0');
    bytes.resize(input.read(bytes.data(), kMaxConfigBytes + 1).gcount());
    if (std::ssize(bytes) > kMaxConfigBytes) {
      throw CLI::ConfigError(
          absl::StrCat(Path(), ": a configuration file may hold at most ",
                       FormatBytes(kMaxConfigBytes)));
    }
    const absl::StatusOr<std::string> text = DecodeText(bytes);
    if (!text.ok()) {
      throw CLI::ConfigError(Path() + ": this is not text; save it in UTF-8");
    }
    // CLI11 trims ASCII spaces only, and pasted lines often have others.
    std::string trimmed;
    for (const absl::string_view line : absl::StrSplit(*text, '\n')) {
      const size_t equals = line.find('=');
      absl::StrAppend(&trimmed, Trimmed(line.substr(0, equals)));
      if (equals != absl::string_view::npos) {
        absl::StrAppend(&trimmed, " = ", Trimmed(line.substr(equals + 1)));
      }
      trimmed += '\n';
    }
    return trimmed;
  }

  // CLI11 would take the words for a list.
  void CheckQuotes(absl::string_view line) const {
    const std::pair<absl::string_view, absl::string_view> setting =
        absl::StrSplit(line.substr(0, line.find_first_of("#;")),
                       absl::MaxSplits('=', 1));
    const absl::string_view value = absl::StripAsciiWhitespace(setting.second);
    if (absl::StrContains(value, ' ') &&
        value.find_first_of("\"'[") == absl::string_view::npos) {
      throw CLI::ConfigError(absl::StrCat(
          Path(), ": ", absl::StripAsciiWhitespace(setting.first),
          ": a value with a space needs quotes, as in \"", value, "\""));
    }
  }

  const CLI::App& app_;
  mutable std::vector<std::string> flags_;  // Those that it has set.
};

// Fills in and checks what depends on several flags.
void CompleteOptions(DaemonOptions& options) {
  if (geteuid() == 0 && !options.user) options.system = true;
  if (options.cache.max_bytes < (1 << 20)) {
    throw CLI::ValidationError("--max-cache-size", "must be at least 1MiB");
  }
  // Given a port alone, the HTTP server would listen on every interface.
  const size_t colon = options.metrics.rfind(':');
  if (!options.metrics.empty() && (colon == 0 || colon == std::string::npos)) {
    throw CLI::ValidationError("--metrics",
                               "must be HOST:PORT, such as 127.0.0.1:9464");
  }

  absl::string_view file = options.device;
  if (!absl::ConsumePrefix(&file, "replay:")) return;
  options.replay_file = std::string(file);
  if (file.empty()) {
    throw CLI::ValidationError("--device", "replay: must name a file");
  }
  if (options.socket.empty() || options.db.empty()) {
    throw CLI::ValidationError("--device",
                               "a recording needs --socket and --db");
  }
  if (!options.record.empty()) {
    throw CLI::ValidationError("--record", "needs a real GPU as --device");
  }
}

}  // namespace

std::variant<DaemonOptions, int> ParseDaemonOptions(int argc,
                                                    const char* const* argv) {
  DaemonOptions options;
  CLI::App app(
      "Measures cuDNN's convolution kernels on one GPU and serves the fastest.",
      "tunerd");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", absl::StrCat("tunerd ", Release()));
  app.set_config("--config", "", "A file of lines such as: warmup = 2")
      ->type_name("FILE");
  app.allow_config_extras(CLI::config_extras_mode::error);
  const auto config = std::make_shared<ConfigFile>(app);
  app.config_formatter(config);
  app.failure_message([config](const CLI::App* failed,
                               const CLI::Error& error) {
    return config->Blame(error) + CLI::FailureMessage::simple(failed, error);
  });
  AddPlaceFlags(app, options);
  AddSweepFlags(app, options);
  AddLimitFlags(app, options);
  try {
    app.parse(argc, argv);
    CompleteOptions(options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return options;
}

}  // namespace tunerd
