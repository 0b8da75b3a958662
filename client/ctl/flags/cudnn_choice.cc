#include "client/ctl/flags/cudnn_choice.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <set>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "conv/names.h"
#include "host/cudnn_install.h"

namespace tunerd::ctl {
namespace {

// A process can hold one cuDNN only, so a child loads it.
absl::StatusOr<v1::CudnnLibrary> ReadLibrary(const std::string& dir) {
  struct {
    int version = 0;
    int cuda_major = 0;
    char fault[1024] = "it crashed while loading";
  } reply;
  int ends[2] = {-1, -1};
  const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  if (child < 0) return absl::ErrnoToStatus(errno, "cannot examine " + dir);
  if (child == 0) {
    const absl::StatusOr<v1::CudnnVersion> found = ReadCudnnVersion(dir);
    reply = {found.ok() ? found->version() : 0,
             found.ok() ? found->cuda_major() : 0, ""};
    found.status().message().copy(reply.fault, sizeof reply.fault - 1);
    _exit(write(writer.get(), &reply, sizeof reply) < 0 ? 1 : 0);
  }
  writer.Reset();
  const bool replied = read(reader.get(), &reply, sizeof reply) == sizeof reply;
  waitpid(child, nullptr, 0);
  if (!replied || reply.version == 0) {
    return absl::NotFoundError(
        absl::StrCat(replied ? "" : "the cuDNN in " + dir + ": ", reply.fault));
  }
  v1::CudnnLibrary library;
  library.set_dir(dir);
  library.mutable_version()->set_version(reply.version);
  library.mutable_version()->set_cuda_major(reply.cuda_major);
  return library;
}

std::string ListOrNone(const std::vector<std::string>& items) {
  return items.empty() ? "none" : absl::StrJoin(items, ", ");
}

}  // namespace

absl::StatusOr<VersionRange> ParseVersions(absl::string_view text) {
  // Packages add a build number, which cuDNN does not report.
  const std::vector<absl::string_view> parts = absl::StrSplit(text, '.');
  bool valid =
      parts.size() <= 4 && text.find_first_not_of("0123456789.") == text.npos;
  VersionRange range;
  for (size_t i = 0; valid && i < 3; ++i) {
    int part = 0;
    const bool given = i < parts.size();
    if (given && (!absl::SimpleAtoi(parts[i], &part) || part > 99)) {
      valid = false;
      break;
    }
    range.min = range.min * 100 + part;
    range.max = range.max * 100 + (given ? part : 99);
  }
  if (valid && range.min > 0) return range;
  return absl::InvalidArgumentError(Quoted(text) +
                                    " is not a version such as 9.19 or 9.19.0");
}

void CudnnChoice::Declare(const Flags& flags) {
  flags.Value("--cudnn", "VERSION|DIR", "Default: the one PyTorch would load",
              [this](absl::string_view text) { return Set(text); });
}

absl::Status CudnnChoice::Set(absl::string_view text) {
  text_ = std::string(text);
  if (text.find_first_not_of("0123456789.") == text.npos && text[0] != '.') {
    ASSIGN_OR_RETURN(versions_, ParseVersions(text));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(dir_, ResolveCudnnDir(text_));
  return absl::OkStatus();
}

absl::StatusOr<v1::CudnnLibrary> CudnnChoice::FindInstalled() const {
  if (!dir_.empty()) return ReadLibrary(dir_);
  if (!versions_) {
    ASSIGN_OR_RETURN(const std::string dir, FindUserCudnn());
    return ReadLibrary(dir);
  }
  std::set<std::string> seen;
  std::vector<std::string> others;
  for (const auto find : {FindUserCudnn, FindSystemCudnn}) {
    const absl::StatusOr<std::string> dir = find();
    if (!dir.ok() || !seen.insert(*dir).second) continue;
    absl::StatusOr<v1::CudnnLibrary> library = ReadLibrary(*dir);
    if (!library.ok()) continue;
    if (versions_->Holds(library->version())) return library;
    others.push_back(FormatCudnn(library->version()) + " in " + *dir);
  }
  return absl::NotFoundError(absl::StrCat(
      "cuDNN ", text_, " is neither Python's nor the system's (found: ",
      ListOrNone(others), "); give --cudnn its folder"));
}

absl::StatusOr<v1::CudnnLibrary> CudnnChoice::Match(
    const absl::StatusOr<v1::CudnnLibrary>& installed,
    const std::string& socket, const v1::GetStatusResponse& daemon) const {
  if (installed.ok() && daemon.user_daemon() && daemon.replay_file().empty()) {
    return installed;
  }
  if (!installed.ok() && !dir_.empty()) return installed;
  const v1::CudnnLibrary* in_range = nullptr;
  std::vector<std::string> offered;
  for (const v1::CudnnLibrary& library : daemon.cudnns()) {
    const v1::CudnnVersion& version = library.version();
    if (installed.ok() && installed->version().version() == version.version() &&
        installed->version().cuda_major() == version.cuda_major()) {
      return library;
    }
    // If no version was asked for and none is installed, take the daemon's
    // first.
    if (in_range == nullptr &&
        (versions_ ? versions_->Holds(version) : !installed.ok())) {
      in_range = &library;
    }
    offered.push_back(
        absl::StrCat(FormatCudnn(version), " for CUDA ", version.cuda_major()));
  }
  if (in_range != nullptr) return *in_range;
  std::string wanted = text_;
  if (installed.ok()) {
    wanted = absl::StrCat(FormatCudnn(installed->version()), " for CUDA ",
                          installed->version().cuda_major());
  }
  return absl::FailedPreconditionError(absl::StrCat(
      daemon.replay_file().empty() ? "the daemon on " + socket
                                   : "the recording",
      wanted.empty() ? " has no cuDNN"
                     : absl::StrCat(" lacks cuDNN ", wanted, " (it has ",
                                    ListOrNone(offered), ")")));
}

}  // namespace tunerd::ctl
