#include "host/atomic_file.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>

#include "base/status.h"

namespace tunerd {

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(
    std::string path) {
  // mkstemp is not used, because other users cannot read its files.
  std::random_device random;
  std::string hidden = std::filesystem::path(path).replace_filename(
      absl::StrCat(".tunerd-", absl::Hex(random()), absl::Hex(random())));
  std::FILE* file = std::fopen(hidden.c_str(), "wxe");
  if (file == nullptr) {
    return absl::ErrnoToStatus(errno, "cannot write " + path);
  }
  return std::unique_ptr<AtomicFile>(
      new AtomicFile(std::move(path), std::move(hidden), file));
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  unlink(hidden_.c_str());
}

absl::Status AtomicFile::Outcome(bool succeeded) const {
  if (succeeded) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path_);
}

absl::Status AtomicFile::Write(absl::string_view bytes) {
  return Outcome(std::fwrite(bytes.data(), 1, bytes.size(), file_) ==
                 bytes.size());
}

absl::Status AtomicFile::Sync() {
  return Outcome(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0);
}

absl::Status AtomicFile::Commit() {
  RETURN_IF_ERROR(Sync());
  return Outcome(std::rename(hidden_.c_str(), path_.c_str()) == 0);
}

absl::Status AtomicFile::CommitIfAbsent() {
  RETURN_IF_ERROR(Sync());
  // Unlike RENAME_NOREPLACE, this works on NFS.
  const bool linked = link(hidden_.c_str(), path_.c_str()) == 0;
  if (linked || errno == EEXIST) return Outcome(linked);
  return Commit();  // The file system has no hard links.
}

}  // namespace tunerd
