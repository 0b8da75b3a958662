#include "client/job/wait_ledger.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdint>

#include "base/unique_fd.h"

namespace tunerd {
namespace {

// A record of the file, in nanoseconds. Its size divides a disk block's, so a
// full disk refuses it whole.
struct WaitSpan {
  int64_t start;
  int64_t end;
};

}  // namespace

WaitLedger::WaitLedger(const std::string& job_dir)
    : path_(job_dir.empty() ? "" : job_dir + "/waits") {}

void WaitLedger::Charge(absl::Time start, absl::Time end) {
  const absl::MutexLock lock(&mutex_);
  Merge(start, end);
  const UniqueFd file(open(path_.c_str(),
                           O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC,
                           S_IRUSR | S_IWUSR));
  if (!file.valid()) return;  // The process still keeps its own count.
  const WaitSpan span = {absl::ToUnixNanos(start), absl::ToUnixNanos(end)};
  [[maybe_unused]] const ssize_t written =
      write(file.get(), &span, sizeof span);
}

absl::Duration WaitLedger::Spent() {
  const absl::MutexLock lock(&mutex_);
  const UniqueFd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  WaitSpan span = {};
  while (file.valid() &&
         pread(file.get(), &span, sizeof span, bytes_read_) == sizeof span) {
    bytes_read_ += sizeof span;
    Merge(absl::FromUnixNanos(span.start), absl::FromUnixNanos(span.end));
  }
  absl::Duration spent;
  for (const auto& [start, end] : waits_) spent += end - start;
  return spent;
}

void WaitLedger::Merge(absl::Time start, absl::Time end) {
  if (end <= start) return;
  auto next = waits_.upper_bound(end);
  while (next != waits_.begin() && std::prev(next)->second >= start) {
    --next;
    start = std::min(start, next->first);
    end = std::max(end, next->second);
    next = waits_.erase(next);
  }
  waits_[start] = end;
}

}  // namespace tunerd
