// The file is a chain of slots, and then zeros. A writer claims the first free
// slot by setting its length atomically. So there is no lock that a killed
// process could leave held, and a reader can skip a slot that was not finished.
#include "client/job/job_log.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "base/unique_fd.h"
#include "client/job/messages.h"
#include "conv/key.h"
#include "conv/problem.h"
#include "host/files.h"

namespace tunerd {
namespace {

// Followed by a serialized record, and padding.
struct LogSlot {
  static constexpr uint32_t kMaxLength = 64 << 10;

  // From a slot whose record has `length` bytes to the next. A damaged length
  // must not put the rest of the file out of reach.
  static size_t Stride(size_t length) {
    constexpr size_t kUnit = alignof(LogSlot);
    if (length > kMaxLength) return kUnit;
    return sizeof(LogSlot) + (length + kUnit - 1) / kUnit * kUnit;
  }

  std::atomic<uint32_t> length;  // Of the record. 0 in a free slot.
  std::atomic<uint32_t> finished;
  Usage usage;
};

std::string DecisionsPath(const std::string& job_dir) {
  return job_dir + "/decisions";
}

}  // namespace

JobLog::JobLog(std::string job_dir, size_t max_bytes)
    : job_dir_(std::move(job_dir)),
      max_bytes_(max_bytes),
      writable_(!job_dir_.empty()) {}

JobLog::~JobLog() {
  if (mapping_ != nullptr) munmap(mapping_, max_bytes_);
}

Usage* JobLog::Append(const job::Record& record) {
  if (job_dir_.empty()) return nullptr;
  const size_t key =
      absl::HashOf(record.gpu_uuid(), ProblemKey(record.problem()));
  const absl::MutexLock lock(&mutex_);
  if (const auto known = logged_.find(key); known != logged_.end()) {
    return known->second;
  }
  Usage* usage = Write(record);
  if (usage != nullptr) logged_[key] = usage;
  return usage;
}

void JobLog::AppendAll(absl::Span<const job::Record> records) {
  const absl::MutexLock lock(&mutex_);
  for (const job::Record& record : records) Write(record);
}

Usage* JobLog::Write(const job::Record& record) {
  if (!writable_) return nullptr;
  const std::string bytes = record.SerializeAsString();
  const size_t stride = LogSlot::Stride(bytes.size());
  while (bytes.size() <= LogSlot::kMaxLength && Reserve(position_ + stride)) {
    char* const start = mapping_ + position_;
    LogSlot& slot = *reinterpret_cast<LogSlot*>(start);
    if (uint32_t length = 0; !slot.length.compare_exchange_strong(
            length, static_cast<uint32_t>(bytes.size()))) {
      position_ += LogSlot::Stride(length);
      continue;
    }
    position_ += stride;
    std::ranges::copy(bytes, start + sizeof slot);
    slot.usage.executions = record.executions();
    slot.usage.rewritten_executions = record.rewritten_executions();
    slot.usage.served_ns = record.served_ns();
    slot.usage.heuristic_ns = record.heuristic_ns();
    slot.usage.captured = record.captured();
    slot.usage.recurring = record.recurring();
    slot.finished = 1;
    return &slot.usage;
  }
  writable_ = false;
  MarkJob(job_dir_.c_str(), kLogFullMark);
  return nullptr;
}

bool JobLog::Reserve(size_t bytes) {
  if (bytes <= reserved_) return true;
  if (bytes > max_bytes_) return false;
  constexpr size_t kGrowth = 256 << 10;
  const size_t wanted = std::min(bytes + kGrowth, max_bytes_);
  const UniqueFd file(open(DecisionsPath(job_dir_).c_str(),
                           O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  struct stat info = {};
  if (fstat(file.get(), &info) != 0) return false;
  // Space in a file that has replaced the mapped one would be of no use.
  if (mapping_ != nullptr && info.st_ino != inode_) return false;
  // On a full disk, a store to a page that has no space would kill the job.
  if (posix_fallocate(file.get(), static_cast<off_t>(reserved_),
                      static_cast<off_t>(wanted - reserved_)) != 0) {
    return false;
  }
  if (mapping_ == nullptr) {
    void* const mapped = mmap(nullptr, max_bytes_, PROT_READ | PROT_WRITE,
                              MAP_SHARED, file.get(), 0);
    if (mapped == MAP_FAILED) return false;
    mapping_ = static_cast<char*>(mapped);
    inode_ = info.st_ino;
  }
  reserved_ = wanted;
  return true;
}

absl::StatusOr<std::vector<job::Record>> ReadJobLog(
    const std::string& job_dir) {
  std::vector<job::Record> records;
  const std::string path = DecisionsPath(job_dir);
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) {
    if (errno == ENOENT) return records;
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  }
  const std::string bytes = ReadToEnd(file.get(), 0);
  LogSlot slot;
  for (size_t start = 0; start + sizeof slot <= bytes.size();
       start += LogSlot::Stride(slot.length)) {
    std::memcpy(static_cast<void*>(&slot), &bytes[start], sizeof slot);
    if (slot.length == 0) break;
    job::Record record;
    if (slot.finished != 1 || slot.length > LogSlot::kMaxLength ||
        !record.ParseFromString(
            bytes.substr(start + sizeof slot, slot.length))) {
      continue;
    }
    absl::StatusOr<v1::Problem> problem = Canonicalize(record.problem());
    if (!problem.ok()) continue;
    *record.mutable_problem() = *std::move(problem);
    record.set_executions(slot.usage.executions);
    record.set_rewritten_executions(slot.usage.rewritten_executions);
    record.set_served_ns(slot.usage.served_ns);
    record.set_heuristic_ns(slot.usage.heuristic_ns);
    record.set_captured(slot.usage.captured != 0);
    record.set_recurring(slot.usage.recurring != 0);
    records.push_back(std::move(record));
  }
  return records;
}

}  // namespace tunerd
