#include "host/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <random>
#include <utility>

#include "base/status.h"

namespace tunerd {
namespace {

// The hidden name that a fatal signal removes, if any.
std::atomic<const char*> name_to_remove = nullptr;

void RemoveHiddenNameAndDie(int signal) {
  if (const char* name = name_to_remove) unlink(name);
  std::signal(signal, SIG_DFL);
  raise(signal);
}

}  // namespace

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(
    std::string path) {
  // mkstemp is not used, because other users cannot read its files.
  std::random_device random;
  std::filesystem::path place = path;
  const std::string hidden = place.replace_filename(
      absl::StrCat(".tunerd-", absl::Hex(random()), absl::Hex(random())));
  std::unique_ptr<AtomicFile> file(new AtomicFile(std::move(path), hidden));
  const int unnamed = open(place.replace_filename(".").c_str(),
                           O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  file->named_ = unnamed < 0;
  file->file_ =
      file->named_ ? std::fopen(hidden.c_str(), "wxe") : fdopen(unnamed, "w");
  RETURN_IF_ERROR(file->Outcome(file->file_ != nullptr));
  return file;
}

AtomicFile::~AtomicFile() {
  if (file_ == nullptr) return;
  std::fclose(file_);
  unlink(hidden_.c_str());
  const char* own = hidden_.c_str();
  name_to_remove.compare_exchange_strong(own, nullptr);
}

void AtomicFile::RemoveOnFatalSignal() {
  name_to_remove = hidden_.c_str();
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ}) {
    if (std::signal(signal, RemoveHiddenNameAndDie) == SIG_IGN) {
      std::signal(signal, SIG_IGN);
    }
  }
}

absl::Status AtomicFile::Outcome(bool succeeded) const {
  if (succeeded) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path_);
}

absl::Status AtomicFile::LetGroupRead() {
  struct stat info = {};
  return Outcome(fstat(fileno(file_), &info) == 0 &&
                 fchmod(fileno(file_), info.st_mode | S_IRGRP) == 0);
}

absl::Status AtomicFile::Write(absl::string_view bytes) {
  return Outcome(std::fwrite(bytes.data(), 1, bytes.size(), file_) ==
                 bytes.size());
}

absl::Status AtomicFile::SyncUnderHiddenName() {
  RETURN_IF_ERROR(
      Outcome(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0));
  if (named_) return absl::OkStatus();
  const std::string self = absl::StrCat("/proc/self/fd/", fileno(file_));
  named_ = linkat(AT_FDCWD, self.c_str(), AT_FDCWD, hidden_.c_str(),
                  AT_SYMLINK_FOLLOW) == 0;
  return Outcome(named_);
}

absl::Status AtomicFile::Commit() {
  RETURN_IF_ERROR(SyncUnderHiddenName());
  return Outcome(std::rename(hidden_.c_str(), path_.c_str()) == 0);
}

absl::Status AtomicFile::CommitIfAbsent() {
  RETURN_IF_ERROR(SyncUnderHiddenName());
  // Unlike RENAME_NOREPLACE, this works on NFS.
  const bool linked = link(hidden_.c_str(), path_.c_str()) == 0;
  if (linked || errno == EEXIST) return Outcome(linked);
  return Commit();  // The file system has no hard links.
}

}  // namespace tunerd
