#include "client/ctl/run/advice.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/ctl/run/shapes.h"
#include "client/job/messages.h"
#include "conv/key.h"
#include "conv/names.h"
#include "host/cudnn_install.h"
#include "host/files.h"
#include "host/gpus.h"
#include "host/paths.h"

namespace tunerd::ctl {
namespace {

std::string ShellWord(const std::string& text) {
  for (const char c : text) {
    if (!absl::ascii_isalnum(c) && !absl::StrContains("/._-+,:@", c)) {
      return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}),
                          "'");
    }
  }
  return text;
}

bool DeepSweepWouldHelp(const job::Record& record) {
  if (record.outcome() == v1::OUTCOME_NEAREST) return record.recurring();
  return record.sweep_deferred() ||
         record.miss_reason() == v1::MISS_REASON_OTHER_CUDNN ||
         (record.effort() == v1::EFFORT_QUICK &&
          record.outcome() != v1::OUTCOME_PINNED);
}

absl::StatusOr<std::string> ShapesFolder() {
  ASSIGN_OR_RETURN(const UserDbChoice db, UserDb());
  std::string folder = ParentFolder(db.path) + "/shapes";
  std::error_code ignored;  // Writing the list reports it.
  std::filesystem::create_directories(folder, ignored);
  return folder;
}

// Files are named after what they are for, so a job that is run again adds
// none.
std::string NameFor(const std::set<std::string>& keys) {
  return absl::StrFormat("%016x",
                         std::hash<std::string>()(absl::StrJoin(keys, "")));
}

}  // namespace

absl::StatusOr<std::vector<TuningAdvice>> TuningAdvice::For(
    absl::Span<const job::Record> log, const Globals& globals) {
  std::map<std::string, std::vector<job::Record>> by_cudnn;
  for (const job::Record& record : log) {
    if (!DeepSweepWouldHelp(record)) continue;
    by_cudnn[FormatCudnn(record.cudnn().version())].push_back(record);
  }
  std::vector<TuningAdvice> all;
  for (const auto& [version, records] : by_cudnn) {
    std::set<std::string> problems, model = {version};
    for (const job::Record& record : records) {
      problems.insert(ProblemKey(record.problem()));
    }
    for (const job::Record& record : log) {
      model.insert(KeyAtAnySize(record.problem()));
    }
    TuningAdvice advice;
    advice.globals_ = globals;
    advice.sample_ = records.front();
    advice.cases_ = problems.size();
    advice.deferred_ =
        std::ranges::any_of(records, &job::Record::sweep_deferred);
    ASSIGN_OR_RETURN(const std::string folder, ShapesFolder());
    advice.list_ = absl::StrCat(folder, "/", NameFor(problems), ".csv");
    advice.mark_ = NameFor(model) + ".advised";
    RETURN_IF_ERROR(SaveShapes(records, advice.list_));
    all.push_back(std::move(advice));
  }
  return all;
}

std::string TuningAdvice::ShortCommand() const {
  // With a socket, the default cuDNN is the daemon's first.
  if (!globals_.socket.empty()) return FullCommand();
  const absl::StatusOr<std::string> cudnn = FindUserCudnn();
  // Among several GPUs, the job's may have been chosen for its command alone.
  const std::vector<Gpu> gpus = ListGpus().value_or(std::vector<Gpu>());
  return CommandLine(!cudnn.ok() || *cudnn != sample_.cudnn().dir(),
                     gpus.size() != 1);
}

bool TuningAdvice::TakeFirstTurn() const {
  return MarkJob(ParentFolder(list_).c_str(), mark_.c_str());
}

std::string TuningAdvice::CommandLine(bool names_cudnn, bool names_gpu) const {
  std::string command =
      absl::StrCat("tunerctl tune ", ShellWord(list_), " --effort deep");
  if (deferred_) command += " --for-xla";
  if (const v1::CudnnLibrary& cudnn = sample_.cudnn(); names_cudnn) {
    absl::StrAppend(&command, " --cudnn ",
                    cudnn.dir().empty() ? FormatCudnn(cudnn.version())
                                        : ShellWord(cudnn.dir()));
  }
  if (!globals_.socket.empty()) {
    return absl::StrCat(command, " --socket ", ShellWord(globals_.socket));
  }
  if (names_gpu) command += " --device " + ShellWord(sample_.gpu_uuid());
  if (globals_.system) command += " --system";
  if (globals_.user) command += " --user";
  return command;
}

}  // namespace tunerd::ctl
