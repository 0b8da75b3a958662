#include "host/user_daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "host/files.h"
#include "host/paths.h"
#include "host/subprocess.h"
#include "host/unix_socket.h"

namespace tunerd {
namespace {

constexpr absl::Duration kShortestStart = absl::Seconds(5);
constexpr int kPollMilliseconds = 5;
constexpr off_t kMaxLogBytes = 1 << 20;
constexpr off_t kLastWordsBytes = 2048;

absl::StatusOr<UniqueFd> OpenForAppend(const std::string& path) {
  UniqueFd fd(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC,
                   S_IRUSR | S_IWUSR));
  if (fd.valid()) return fd;
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot open ", path));
}

// Keeps one earlier log. The daemon appends, so it goes on at the new end.
void RotateLogIfLarge(const std::string& log) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::file_size(log, error) <= kMaxLogBytes || error) return;
  fs::copy_file(log, log + ".old", fs::copy_options::overwrite_existing, error);
  fs::resize_file(log, 0, error);
}

std::string LastWords(int log, off_t from) {
  const off_t end = lseek(log, 0, SEEK_END);
  const std::string words(absl::StripAsciiWhitespace(
      ReadToEnd(log, std::max(from, end - kLastWordsBytes))));
  return words.empty() ? "it said nothing" : words;
}

absl::StatusOr<std::string> PrepareUserDb() {
  ASSIGN_OR_RETURN(const UserDbChoice own, OwnDb());
  std::string db = Absolute(own.path);
  std::error_code ignored;  // The daemon reports it.
  std::filesystem::create_directories(ParentFolder(db), ignored);
  return db;
}

absl::StatusOr<ProcessSpec> UserDaemonSpec(const std::string& device,
                                           const std::string& socket,
                                           const std::string& cudnn_dir) {
  ASSIGN_OR_RETURN(const std::string program, FindProgram("tunerd"));
  ASSIGN_OR_RETURN(const std::string db, PrepareUserDb());
  const std::string replay = ReplayFile(device);
  ProcessSpec spec = {.argv = {program, "--user", "--device",
                               replay.empty() ? device : "replay:" + replay,
                               "--socket", socket, "--db", db},
                      .environment = {{"LD_PRELOAD", std::nullopt},
                                      {"TUNERD_SOCKET", std::nullopt},
                                      {"TUNERD_DB", db}},
                      .directory = "/"};
  if (!cudnn_dir.empty()) {
    spec.argv.insert(spec.argv.end(), {"--cudnn-dir", Absolute(cudnn_dir)});
  }
  spec.argv.insert(spec.argv.end(), {"--idle-exit", "600"});
  return spec;
}

absl::Status LaunchAndAwait(ProcessSpec spec, const std::string& socket,
                            absl::Time deadline) {
  const std::string log_path = UserDaemonLog(socket);
  ASSIGN_OR_RETURN(const UniqueFd log, OpenForAppend(log_path));
  const off_t log_start = lseek(log.get(), 0, SEEK_END);

  // The daemon is not our child, so we cannot wait for it. Instead its standard
  // input is a socket, which hangs up when the daemon exits.
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot start tunerd");
  }
  const UniqueFd lifeline(ends[0]);
  UniqueFd input(ends[1]);
  shutdown(lifeline.get(), SHUT_WR);
  spec.descriptors = {{STDIN_FILENO, input.get()},
                      {STDOUT_FILENO, log.get()},
                      {STDERR_FILENO, log.get()}};
  RETURN_IF_ERROR(StartDetached(spec));
  input.Reset();

  bool died = false;
  while (!died && Clock::Steady().Now() < deadline) {
    pollfd hangup = {.fd = lifeline.get()};
    died = poll(&hangup, 1, kPollMilliseconds) > 0;
    if (IsListening(socket)) return absl::OkStatus();
  }
  return absl::Status(
      died ? absl::StatusCode::kFailedPrecondition
           : absl::StatusCode::kDeadlineExceeded,
      absl::StrCat(
          died ? "tunerd could not start" : "tunerd is still not listening",
          " (its log is ", log_path, "): ", LastWords(log.get(), log_start)));
}

absl::Status RefuseIfDrained(const std::string& device) {
  if (!ReplayFile(device).empty()) return absl::OkStatus();
  const std::string marker = DrainMarker(SystemSocket(device));
  if (!PathExists(marker)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(device, " is drained (", marker,
                   " exists), so no daemon starts on it until the machine's "
                   "owner lifts that"));
}

}  // namespace

bool IsListening(const std::string& socket) {
  const absl::Status status = ConnectUnix(socket).status();
  return status.ok() || absl::IsResourceExhausted(status);
}

std::string UserDaemonLog(const std::string& socket) { return socket + ".log"; }

absl::Duration StartLimit(absl::Duration budget) {
  return std::clamp(budget, kShortestStart, kLongestStart);
}

absl::StatusOr<std::string> EnsureUserDaemon(const std::string& device,
                                             const std::string& cudnn_dir,
                                             absl::Duration limit) {
  ASSIGN_OR_RETURN(std::string socket, UserSocket(device));
  RotateLogIfLarge(UserDaemonLog(socket));
  if (IsListening(socket)) return socket;
  RETURN_IF_ERROR(RefuseIfDrained(device));

  // Of the many processes that a job starts at once, one starts the daemon.
  const absl::Time deadline = Clock::Steady().Now() + limit;
  ASSIGN_OR_RETURN(const UniqueFd lock, OpenForAppend(socket + ".start"));
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (IsListening(socket)) return socket;
    if (Clock::Steady().Now() >= deadline) {
      return absl::DeadlineExceededError(
          absl::StrCat("another process is still starting tunerd; see ",
                       UserDaemonLog(socket)));
    }
    absl::SleepFor(absl::Milliseconds(kPollMilliseconds));
  }
  // Unlock explicitly. Closing is not enough if a forked process shares the
  // lock.
  const absl::Cleanup unlock = [&lock] { flock(lock.get(), LOCK_UN); };
  if (IsListening(socket)) return socket;

  ASSIGN_OR_RETURN(ProcessSpec spec, UserDaemonSpec(device, socket, cudnn_dir));
  RETURN_IF_ERROR(LaunchAndAwait(std::move(spec), socket, deadline));
  return socket;
}

std::string IgnoredRemoteWarning(const v1::GetStatusResponse& daemon) {
  // The message does not quote TUNERD_REMOTE, because it may hold a password.
  // The daemon's URL never does.
  const std::string wanted = RemoteFromEnvironment();
  if (wanted.empty() || wanted == daemon.remote()) return "";
  return absl::StrCat(
      "TUNERD_REMOTE is ignored, since the daemon was started with ",
      daemon.remote().empty() ? "no shared tier" : daemon.remote(), "; ",
      daemon.user_daemon()
          ? absl::StrCat("to change that, end it with: kill ", daemon.pid())
          : "for a daemon of your own, give tunerctl --user");
}

}  // namespace tunerd
