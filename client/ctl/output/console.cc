#include "client/ctl/output/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "client/ctl/output/text_table.h"
#include "host/environment.h"

namespace tunerd::ctl {
namespace {

size_t TerminalColumns(std::FILE* file) {
  winsize size = {};
  ioctl(fileno(file), TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

absl::StatusOr<Format> ParseFormat(absl::string_view text) {
  if (text == "table") return Format::kTable;
  if (text == "json") return Format::kJson;
  if (text == "csv") return Format::kCsv;
  return absl::InvalidArgumentError(Quoted(text) +
                                    " is not one of table, json, csv");
}

std::string Counted(uint64_t count, absl::string_view one,
                    absl::string_view many) {
  return absl::StrCat(count, " ", count == 1 ? one : many);
}

Console::Console(std::FILE* data, std::FILE* messages)
    : data_(data),
      messages_(messages),
      data_on_terminal_(isatty(fileno(data)) == 1),
      draws_progress_(isatty(fileno(messages)) == 1 &&
                      EnvironmentValue("TERM") != "dumb") {}

void Console::Write(absl::string_view text) {
  WipeProgress();
  if (ok() && std::fwrite(text.data(), 1, text.size(), data_) != text.size()) {
    write_error_ = errno;
  }
}

void Console::Note(absl::string_view message) {
  WipeProgress();
  Flush();
  // Further lines are indented, so that none can pass for a message of ours.
  const char* indent = "";
  for (const absl::string_view line :
       absl::StrSplit(message, '\n', absl::SkipEmpty())) {
    absl::FPrintF(messages_, "%s%s\n", indent, Printable(line));
    indent = "  ";
  }
}

void Console::Fault(const absl::Status& status) {
  Note(absl::StrCat("tunerctl: ", status.message()));
}

void Console::Summary(absl::string_view message) {
  Flush();
  if (ok()) Note(message);
}

void Console::ShowProgress(size_t done, size_t total, absl::string_view label) {
  if (!draws_progress_ || total == 0) return;
  constexpr size_t kWidth = 24;
  const size_t filled = std::min(done, total) * kWidth / total;
  const std::string line =
      absl::StrFormat("[%-*s] %d/%d  %s", kWidth, std::string(filled, '#'),
                      done, total, Printable(label));
  // The last column stays free, because some terminals wrap once it is used.
  absl::FPrintF(messages_, "\r%s\x1b[K",
                CutToWidth(line, TerminalColumns(messages_) - 1));
  std::fflush(messages_);
  progress_shown_ = true;
}

bool Console::Finish() {
  WipeProgress();
  Flush();
  if (!ok() && write_error_ != EPIPE) {
    Note("tunerctl: cannot write the output: " +
         std::generic_category().message(write_error_));
  }
  return ok();
}

void Console::Flush() {
  if (ok() && std::fflush(data_) != 0) write_error_ = errno;
}

void Console::WipeProgress() {
  if (progress_shown_) std::fputs("\r\x1b[K", messages_);
  progress_shown_ = false;
}

}  // namespace tunerd::ctl
