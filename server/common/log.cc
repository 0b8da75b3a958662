#include "server/common/log.h"

#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "spdlog/logger.h"
#include "spdlog/sinks/stdout_sinks.h"

namespace tunerd {
namespace {

// The variable alone is not enough: it is inherited across redirections.
bool StderrIsJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file {};
  return stream != nullptr && fstat(STDERR_FILENO, &file) == 0 &&
         stream == absl::StrCat(file.st_dev, ":", file.st_ino);
}

void WriteLogLine(spdlog::level::level_enum level, int priority,
                  absl::string_view message) {
  // The journal adds the time itself, and reads the priority from a prefix.
  static const bool journal = StderrIsJournal();
  static spdlog::logger* const logger = [] {
    auto* made = new spdlog::logger(
        "tunerd", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern(journal ? "%v" : "%Y-%m-%d %T.%e %l: %v");
    return made;
  }();

  std::string line = journal ? absl::StrCat("<", priority, ">") : "";
  for (const unsigned char c : message) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppend(&line, "\\x", absl::Hex(c, absl::kZeroPad2));
    } else {
      line.push_back(static_cast<char>(c));
    }
  }
  logger->log(level, spdlog::string_view_t(line));
}

}  // namespace

void LogInfo(absl::string_view message) {
  WriteLogLine(spdlog::level::info, LOG_INFO, message);
}

void LogWarning(absl::string_view message) {
  WriteLogLine(spdlog::level::warn, LOG_WARNING, message);
}

void LogError(absl::string_view message) {
  WriteLogLine(spdlog::level::err, LOG_ERR, message);
}

}  // namespace tunerd
