// tunerctl's two streams: data, and messages for people.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tunerd::ctl {

enum class Format { kTable, kJson, kCsv };

absl::StatusOr<Format> ParseFormat(absl::string_view text);

// "1 entry", "2 entries".
std::string Counted(uint64_t count, absl::string_view one,
                    absl::string_view many);

class Console {
 public:
  // Both stay the caller's.
  Console(std::FILE* data, std::FILE* messages);

  // Does nothing once a write has failed.
  void Write(absl::string_view text);

  // Hands what was written to the reader, so that a signal cannot lose it.
  void Flush();

  // False once a write has failed: a long listing should then stop.
  bool ok() const { return write_error_ == 0; }

  bool on_terminal() const { return data_on_terminal_; }

  // Flushes the data, then prints a message with control characters escaped.
  void Note(absl::string_view message);
  void Fault(const absl::Status& status);

  // Like Note, but prints nothing if writing the data failed.
  void Summary(absl::string_view message);

  // On a terminal only, draws a bar that the next output wipes out.
  void ShowProgress(size_t done, size_t total, absl::string_view label);

  // Flushes the data. Returns false if any was lost, and prints the cause
  // unless the reader closed the pipe.
  bool Finish();

 private:
  void WipeProgress();

  std::FILE* const data_;
  std::FILE* const messages_;
  const bool data_on_terminal_;
  const bool draws_progress_;
  bool progress_shown_ = false;
  int write_error_ = 0;
};

}  // namespace tunerd::ctl
