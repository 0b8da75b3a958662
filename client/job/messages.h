// Warnings that the client prints from inside a job. The preload shim includes
// this file, so it may use only the C library.
#pragma once

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#include "base/unique_fd.h"

namespace tunerd {

// Prints a line to standard error. One write keeps the lines of many processes
// whole, and takes none of stdio's locks, which a forked child may find held.
inline void Say(const char* text) {
  const auto part = [](const char* bytes) {
    return iovec{const_cast<char*>(bytes), std::strlen(bytes)};
  };
  const iovec line[] = {part("tunerd: "), part(text), part("\n")};
  [[maybe_unused]] const ssize_t written = writev(STDERR_FILENO, line, 3);
}

// The topic of every warning that a daemon is absent or at fault.
inline constexpr char kDaemonTopic[] = "daemon";

// Names of marker files that say why a job's log is incomplete: convolutions
// went to cuDNN without the client library, or records could not be written.
inline constexpr char kBypassedMark[] = "bypassed";
inline constexpr char kLogFullMark[] = "log-full";

// Creates an empty marker file in `job_dir`, which may be null or empty.
// Returns false if the file already exists.
inline bool MarkJob(const char* job_dir, const char* name) {
  if (job_dir == nullptr || *job_dir == '\0') return true;
  char path[PATH_MAX];
  std::snprintf(path, sizeof path, "%s/%s", job_dir, name);
  const UniqueFd first(open(path, O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
  return first.valid() || errno != EEXIST;
}

// Prints `text` unless a process that shares `job_dir` has already warned about
// `topic`. `job_dir` may be null or empty.
inline void WarnOnceInJob(const char* job_dir, const char* topic,
                          const char* text) {
  char mark[NAME_MAX];
  std::snprintf(mark, sizeof mark, "warned-%s", topic);
  if (MarkJob(job_dir, mark)) Say(text);
}

}  // namespace tunerd
