// posix_spawn can neither tie a child's life to its parent's nor detach it, and
// fork would copy a training process's page tables and run its fork handlers.
// Hence vfork. Until it execs, the child shares the parent's memory: it must
// not allocate or lock, so all that it needs is prepared beforehand.
#include "host/spawn.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <vector>

#include "base/status.h"
#include "base/unique_fd.h"
#include "host/environment.h"
#include "host/files.h"

namespace tunerd {
namespace {

// Strings as execve takes them.
class StringArray {
 public:
  explicit StringArray(std::vector<std::string> strings)
      : strings_(std::move(strings)) {
    for (std::string& text : strings_) pointers_.push_back(text.data());
    pointers_.push_back(nullptr);
  }
  StringArray(const StringArray&) = delete;
  StringArray& operator=(const StringArray&) = delete;

  char* const* get() const { return pointers_.data(); }

 private:
  std::vector<std::string> strings_;
  std::vector<char*> pointers_;
};

struct ChildPlan {
  const ProcessSpec& spec;
  Parentage parentage;
  pid_t parent;
  std::string program;
  StringArray argv;
  StringArray environment;
  // Indexed by the child's descriptor, and invalid where none is mapped. These
  // and `report` are numbered above every target descriptor, so that no dup2
  // overwrites one.
  std::vector<UniqueFd> sources;
  UniqueFd report;  // Takes errno if the program does not start.
};

std::vector<std::string> ChildEnvironment(const ProcessSpec& spec) {
  std::vector<std::string> variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    std::string variable = *entry;
    if (!spec.environment.contains(variable.substr(0, variable.find('=')))) {
      variables.push_back(std::move(variable));
    }
  }
  for (const auto& [name, value] : spec.environment) {
    if (value) variables.push_back(absl::StrCat(name, "=", *value));
  }
  return variables;
}

absl::StatusOr<UniqueFd> DuplicateAbove(int fd, int floor) {
  UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, floor + 1));
  if (copy.valid()) return copy;
  return absl::ErrnoToStatus(errno, absl::StrCat("descriptor ", fd));
}

absl::StatusOr<std::vector<UniqueFd>> StageDescriptors(
    std::map<int, int> descriptors) {
  const UniqueFd null(open("/dev/null", O_RDONLY | O_CLOEXEC));
  descriptors.emplace(STDIN_FILENO, null.get());
  if (descriptors.begin()->first < 0) {
    return absl::InvalidArgumentError("a descriptor's number is negative");
  }
  const int last = std::max(descriptors.rbegin()->first, STDERR_FILENO);
  std::vector<UniqueFd> sources(last + 1);
  for (const auto& [target, source] : descriptors) {
    ASSIGN_OR_RETURN(sources[target], DuplicateAbove(source, last + 1));
  }
  return sources;
}

[[noreturn]] void ReportAndExit(int report, int error) {
  _exit(write(report, &error, sizeof error) < 0 ? 126 : 127);
}

// Like closefrom, which glibc lacks before 2.34. opendir would allocate.
bool CloseAbove(int last) {
  close(last + 1);  // So that one is free for the listing.
  const int listing = open("/proc/self/fd", O_RDONLY | O_CLOEXEC);
  if (listing < 0) return false;
  alignas(dirent64) char entries[4096] = {};
  ssize_t size = 0;
  while ((size = syscall(SYS_getdents64, listing, entries, sizeof entries)) >
         0) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
      const char* name = entry->d_name;
      int fd = -1;
      std::from_chars(name, name + std::strlen(name), fd);
      if (fd > last && fd != listing) close(fd);
      at += entry->d_reclen;
    }
  }
  return size == 0;
}

[[noreturn]] void BecomeProgram(const ChildPlan& plan) {
  const int places = static_cast<int>(plan.sources.size());
  const int report = dup3(plan.report.get(), places, O_CLOEXEC);
  if (report < 0) ReportAndExit(plan.report.get(), errno);
  for (int fd = 0; fd < places; ++fd) {
    if (plan.sources[fd].valid()) {
      if (dup2(plan.sources[fd].get(), fd) < 0) ReportAndExit(report, errno);
    } else if (fd > STDERR_FILENO) {
      close(fd);
    }
  }
  if (!CloseAbove(report)) ReportAndExit(report, errno);

  const std::string& directory = plan.spec.directory;
  if (!directory.empty() && chdir(directory.c_str()) != 0) {
    ReportAndExit(report, errno);
  }
  if (plan.spec.die_with_parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != plan.parent) _exit(127);  // It has died already.
  }
  if (plan.parentage == Parentage::kOrphan) setsid();

  // Reset the signal handlers first. The child shares the parent's memory, so
  // it must not run the parent's handlers.
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);

  if (plan.parentage == Parentage::kChild) {
    execve(plan.program.c_str(), plan.argv.get(), plan.environment.get());
    ReportAndExit(report, errno);
  }
  pid_t orphan = 0;
  const int error = posix_spawn(&orphan, plan.program.c_str(), nullptr, nullptr,
                                plan.argv.get(), plan.environment.get());
  if (error != 0) ReportAndExit(report, error);
  _exit(0);
}

// Not inlined, so that the child's frames lie below all of the parent's.
[[gnu::noinline]] pid_t ForkProgram(const ChildPlan& plan) {
  const pid_t pid = vfork();
  if (pid == 0) BecomeProgram(plan);
  return pid;
}

// Returns the child's errno, or 0 if the program started. The answer is
// normally ready at once, but sanitizers replace vfork by fork, so we may have
// to wait. The wait is limited because a process forked by another thread may
// hold the pipe open.
int ReadReport(int pipe) {
  pollfd ready = {.fd = pipe, .events = POLLIN};
  int error = 0;
  if (poll(&ready, 1, /*timeout=*/2000) <= 0) return 0;
  return read(pipe, &error, sizeof error) > 0 ? error : 0;
}

absl::StatusOr<pid_t> SpawnProgram(const ProcessSpec& spec,
                                   Parentage parentage) {
  const std::string& name = spec.argv.front();
  const std::optional<std::string> program =
      name.find('/') == std::string::npos ? FindOnPath(name) : Absolute(name);
  if (!program) return absl::NotFoundError("it is not on PATH");

  ChildPlan plan = {.spec = spec,
                    .parentage = parentage,
                    .parent = getpid(),
                    .program = *program,
                    .argv = StringArray(spec.argv),
                    .environment = StringArray(ChildEnvironment(spec))};
  ASSIGN_OR_RETURN(plan.sources, StageDescriptors(spec.descriptors));
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return absl::ErrnoToStatus(errno, "pipe");
  }
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  ASSIGN_OR_RETURN(
      plan.report,
      DuplicateAbove(writer.get(), static_cast<int>(plan.sources.size())));
  writer.Reset();

  const pid_t pid = ForkProgram(plan);
  if (pid < 0) return absl::ErrnoToStatus(errno, "vfork");
  plan.report.Reset();
  const int error = ReadReport(reader.get());
  if (error == 0) return pid;
  waitpid(pid, nullptr, 0);
  return absl::ErrnoToStatus(
      error, spec.directory.empty() ? "exec"
                                    : absl::StrCat("exec in ", spec.directory));
}

}  // namespace

absl::StatusOr<pid_t> Spawn(const ProcessSpec& spec, Parentage parentage) {
  if (spec.argv.empty()) return absl::InvalidArgumentError("no program to run");
  absl::StatusOr<pid_t> pid = SpawnProgram(spec, parentage);
  if (pid.ok()) return pid;
  return Annotate(pid.status(), absl::StrCat("cannot run ", spec.argv.front()));
}

}  // namespace tunerd
