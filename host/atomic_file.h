#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tunerd {

// A file that appears whole or not at all: it is written under a hidden name
// beside `path`, and removed again unless it is committed.
class AtomicFile {
 public:
  static absl::StatusOr<std::unique_ptr<AtomicFile>> Create(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  absl::Status Write(absl::string_view bytes);

  // Syncs the file and gives it its name, in place of any other.
  absl::Status Commit();
  // The same, but AlreadyExists if the name is taken.
  absl::Status CommitIfAbsent();

 private:
  AtomicFile(std::string path, std::string hidden, std::FILE* file)
      : path_(std::move(path)), hidden_(std::move(hidden)), file_(file) {}

  absl::Status Sync();
  absl::Status Outcome(bool succeeded) const;

  const std::string path_;
  const std::string hidden_;
  std::FILE* const file_;
};

}  // namespace tunerd
