// A shared tier in a folder: NAME.jsonl holds a value, and NAME.lease its
// lease's expiry and owner.

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "cache/remote/backend.h"
#include "host/atomic_file.h"

namespace tunerd::remote {
namespace {

// A longer file is truncated when read, and so fails its checks.
constexpr off_t kMaxFileBytes = 16 << 20;

using FileBytes = std::optional<std::string>;

absl::StatusOr<FileBytes> ReadIfPresent(const std::string& path) {
  const UniqueFd file(
      open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat info = {};
  if (file.valid() && fstat(file.get(), &info) == 0) {
    std::string bytes(std::min(info.st_size, kMaxFileBytes), '\0');
    size_t done = 0;
    ssize_t count = 0;
    do {
      done += count;
      count = TEMP_FAILURE_RETRY(
          read(file.get(), bytes.data() + done, bytes.size() - done));
    } while (count > 0);
    if (count == 0) return bytes.substr(0, done);
  }
  // On NFS, a file that another machine has just removed is stale.
  if (errno == ENOENT || errno == ESTALE) return std::nullopt;
  return absl::ErrnoToStatus(errno, "cannot read " + path);
}

absl::Status RemoveIfPresent(const std::string& path) {
  if (unlink(path.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot remove " + path);
}

// Whether the folder was set up for a group to share, as by chmod 2775.
bool IsGroupFolder(const std::string& path) {
  constexpr mode_t kShared = S_ISGID | S_IWGRP;
  struct stat info = {};
  return stat(path.c_str(), &info) == 0 && (info.st_mode & kShared) == kShared;
}

// Its parents are not created: if they are missing, the disk is probably not
// mounted. A failure shows when the folder is used.
void CreateTierFolder(const std::string& path) {
  struct stat info = {};
  if (mkdir(path.c_str(), 0777) == 0 && IsGroupFolder(path + "/..") &&
      stat(path.c_str(), &info) == 0) {
    chmod(path.c_str(), info.st_mode | S_IRWXG);
  }
}

struct LeaseFile {
  absl::Time expiry = absl::InfinitePast();
  std::string owner;
};

LeaseFile ParseLease(const FileBytes& bytes) {
  if (!bytes) return {};
  const std::pair<std::string, std::string> parts = absl::StrSplit(*bytes, ' ');
  int64_t millis = 0;
  if (!absl::SimpleAtoi(parts.first, &millis)) return {};
  return {absl::FromUnixMillis(millis), parts.second};
}

class FolderBackend : public Backend {
 public:
  explicit FolderBackend(std::string folder) : folder_(std::move(folder)) {}

  absl::StatusOr<FileBytes> Get(const std::string& name) override {
    return ReadIfPresent(ValuePath(name));
  }

  absl::StatusOr<bool> Swap(const std::string& name, const FileBytes& expected,
                            const std::string& value) override {
    return SwapFile(ValuePath(name), expected, value);
  }

  absl::Status Remove(const std::string& name) override {
    return RemoveIfPresent(ValuePath(name));
  }

  absl::StatusOr<Names> List(const std::string& /*cursor*/) override {
    Names page;
    std::error_code error;
    for (std::filesystem::directory_iterator file(folder_, error), end;
         !error && file != end; file.increment(error)) {
      if (file->path().extension() == ".jsonl") {
        page.names.push_back(file->path().stem());
      }
    }
    if (!error || error.value() == ENOENT) return page;
    return absl::ErrnoToStatus(error.value(), "cannot list " + folder_);
  }

  absl::StatusOr<bool> Lease(const std::string& name, const std::string& owner,
                             absl::Duration ttl) override {
    ASSIGN_OR_RETURN(const FileBytes bytes, ReadIfPresent(LeasePath(name)));
    const LeaseFile held = ParseLease(bytes);
    const absl::Time now = Clock::Wall().Now();
    if (held.owner != owner && held.expiry > now &&
        held.expiry <= now + 2 * ttl) {
      return false;
    }
    return SwapFile(LeasePath(name), bytes,
                    absl::StrCat(absl::ToUnixMillis(now + ttl), " ", owner));
  }

  absl::Status Release(const std::string& name,
                       const std::string& owner) override {
    ASSIGN_OR_RETURN(const FileBytes bytes, ReadIfPresent(LeasePath(name)));
    if (ParseLease(bytes).owner != owner) return absl::OkStatus();
    return RemoveIfPresent(LeasePath(name));
  }

 private:
  std::string ValuePath(const std::string& name) const {
    return absl::StrCat(folder_, "/", name, ".jsonl");
  }
  std::string LeasePath(const std::string& name) const {
    return absl::StrCat(folder_, "/", name, ".lease");
  }

  // Creating a file is atomic. Replacing one is not: two machines that do so at
  // the same instant may both succeed.
  absl::StatusOr<bool> SwapFile(const std::string& path,
                                const FileBytes& expected,
                                const std::string& value) const {
    CreateTierFolder(folder_);
    ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path));
    // Some file systems have fixed modes, and refuse this.
    if (IsGroupFolder(folder_)) file->LetGroupRead().IgnoreError();
    RETURN_IF_ERROR(file->Write(value));
    ASSIGN_OR_RETURN(const FileBytes current, ReadIfPresent(path));
    if (current != expected) return false;
    const absl::Status status =
        expected ? file->Commit() : file->CommitIfAbsent();
    if (absl::IsAlreadyExists(status)) return false;
    RETURN_IF_ERROR(status);
    return true;
  }

  const std::string folder_;
};

}  // namespace

std::unique_ptr<Backend> NewFolderBackend(std::string folder) {
  return std::make_unique<FolderBackend>(std::move(folder));
}

}  // namespace tunerd::remote
