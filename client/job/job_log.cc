// A record is "\n", the message in base64, and ".". A reader can therefore skip
// a record that a full disk has cut short, and still read the next.
#include "client/job/job_log.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <functional>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/job/messages.h"
#include "conv/key.h"
#include "conv/problem.h"
#include "host/files.h"

namespace tunerd {
namespace {

std::string DecisionsPath(const std::string& job_dir) {
  return job_dir + "/decisions";
}

}  // namespace

JobLog::JobLog(const std::string& job_dir, int64_t max_bytes)
    : job_dir_(job_dir), max_bytes_(max_bytes), writable_(!job_dir.empty()) {}

JobLog::~JobLog() { SizeIfStillOurs(); }

std::optional<int64_t> JobLog::SizeIfStillOurs() {
  struct stat info = {};
  if (file_.valid() && fstat(file_.get(), &info) == 0 &&
      identity_ == std::pair(info.st_dev, info.st_ino)) {
    return info.st_size;
  }
  file_.Release();
  return std::nullopt;
}

std::optional<int64_t> JobLog::Open() {
  file_.Reset(open(DecisionsPath(job_dir_).c_str(),
                   O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC,
                   S_IRUSR | S_IWUSR));
  struct stat info = {};
  if (fstat(file_.get(), &info) != 0) return std::nullopt;
  identity_ = {info.st_dev, info.st_ino};
  return info.st_size;
}

void JobLog::Append(const job::Record& record) {
  const absl::MutexLock lock(&mutex_);
  if (!writable_) return;
  const std::string key = record.gpu_uuid() + ProblemKey(record.problem());
  if (!logged_.insert(std::hash<std::string>()(key)).second) return;

  const std::string text =
      absl::StrCat("\n", absl::Base64Escape(record.SerializeAsString()), ".");
  const auto size = static_cast<ssize_t>(text.size());
  std::optional<int64_t> before = SizeIfStillOurs();
  if (!before) before = Open();
  writable_ = before && *before + size <= max_bytes_ &&
              write(file_.get(), text.data(), text.size()) == size;
  if (!writable_) MarkJob(job_dir_.c_str(), kLogFullMark);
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
  const std::string text = ReadToEnd(file.get(), 0);
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    std::string bytes;
    job::Record record;
    if (absl::ConsumeSuffix(&line, ".") && absl::Base64Unescape(line, &bytes) &&
        record.ParseFromString(bytes)) {
      absl::StatusOr<v1::Problem> problem = Canonicalize(record.problem());
      if (!problem.ok()) continue;
      *record.mutable_problem() = *std::move(problem);
      records.push_back(std::move(record));
    }
  }
  return records;
}

}  // namespace tunerd
