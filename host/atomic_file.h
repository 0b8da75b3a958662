#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tunerd {

// A file that appears whole or not at all. It has no name until it is
// committed, so a killed process leaves nothing behind. On a file system that
// has no unnamed files, such as NFS, it has a hidden name beside `path`.
class AtomicFile {
 public:
  static absl::StatusOr<std::unique_ptr<AtomicFile>> Create(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // Makes the signals with which users end a program remove the hidden name.
  // This installs handlers, so it is for a program that has none, and for one
  // file at a time.
  void RemoveOnFatalSignal();

  // Lets the file's group read it, whatever the umask.
  absl::Status LetGroupRead();

  absl::Status Write(absl::string_view bytes);

  // Syncs the file and gives it its name, in place of any other.
  absl::Status Commit();
  // The same, but AlreadyExists if the name is taken.
  absl::Status CommitIfAbsent();

 private:
  AtomicFile(std::string path, std::string hidden)
      : path_(std::move(path)), hidden_(std::move(hidden)) {}

  absl::Status SyncUnderHiddenName();
  absl::Status Outcome(bool succeeded) const;

  const std::string path_;
  const std::string hidden_;
  std::FILE* file_ = nullptr;
  bool named_ = false;
};

}  // namespace tunerd
