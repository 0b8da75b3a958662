#include "client/ctl/run/summary.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "base/units.h"
#include "client/job/usage.h"
#include "conv/key.h"
#include "conv/list/problem_list.h"
#include "conv/names.h"
#include "host/files.h"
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
  if (record.outcome() == v1::OUTCOME_NEAREST) {
    return record.executions() >= kRecurringExecutions;
  }
  return record.miss_reason() == v1::MISS_REASON_OTHER_CUDNN ||
         (record.effort() == v1::EFFORT_QUICK &&
          record.outcome() != v1::OUTCOME_PINNED);
}

// `records` is not empty, and is of one cuDNN.
std::string TuneCommandLine(const std::vector<job::Record>& records,
                            const std::string& file, const Globals& globals) {
  const job::Record& first = records.front();
  std::string daemon = "--socket " + ShellWord(globals.socket);
  if (globals.socket.empty()) {
    daemon = "--device " + ShellWord(first.gpu_uuid());
    if (globals.system) daemon += " --system";
    if (globals.user) daemon += " --user";
  }
  const v1::CudnnLibrary& cudnn = first.cudnn();
  return absl::StrFormat("tunerctl tune %s --effort deep --cudnn %s %s",
                         ShellWord(file),
                         cudnn.dir().empty() ? FormatCudnn(cudnn.version())
                                             : ShellWord(cudnn.dir()),
                         daemon);
}

// Named after the problems, so that a job that is run again adds no file.
absl::StatusOr<std::string> ShapesFile(const std::set<std::string>& keys) {
  ASSIGN_OR_RETURN(const UserDbChoice db, UserDb());
  const std::string folder = ParentFolder(db.path) + "/shapes";
  std::error_code ignored;  // Writing the file reports it.
  std::filesystem::create_directories(folder, ignored);
  std::string all;
  for (const std::string& key : keys) all += key;
  return absl::StrFormat("%s/%016x.csv", folder, std::hash<std::string>()(all));
}

}  // namespace

std::string SummaryLine(absl::Span<const job::Record> records) {
  if (records.empty()) return "the job asked about no convolution";
  std::map<v1::Outcome, size_t> counts;
  double seconds = 0;
  for (const job::Record& record : records) {
    ++counts[record.outcome()];
    seconds += record.seconds();
  }
  const size_t hits = counts[v1::OUTCOME_HIT] + counts[v1::OUTCOME_PINNED];
  const size_t sweeps = counts[v1::OUTCOME_SWEPT];
  const size_t nearest = counts[v1::OUTCOME_NEAREST];
  return absl::StrFormat(
      "%s, %s, %s%s; %s spent", Counted(hits, "hit", "hits"),
      Counted(sweeps, "sweep", "sweeps"),
      Counted(records.size() - hits - sweeps - nearest, "miss", "misses"),
      nearest > 0 ? absl::StrCat(", ", nearest, " from nearest sizes") : "",
      FormatTime(absl::Seconds(seconds)));
}

std::vector<std::string> MissLines(absl::Span<const job::Record> records) {
  std::vector<std::string> lines;
  std::set<std::string> seen;
  for (const job::Record& record : records) {
    if (record.outcome() != v1::OUTCOME_MISS &&
        record.outcome() != v1::OUTCOME_ERROR) {
      continue;
    }
    std::string line = absl::StrCat("miss: ", Describe(record.problem()), ": ",
                                    Printable(record.message()));
    if (seen.insert(line).second) lines.push_back(std::move(line));
  }
  return lines;
}

absl::Status SaveShapes(absl::Span<const job::Record> records,
                        const std::string& path) {
  std::vector<Case> cases;
  std::set<std::string> seen;
  for (const job::Record& record : records) {
    if (seen.insert(ProblemKey(record.problem())).second) {
      cases.push_back(ToCase(record.problem()));
    }
  }
  std::ofstream file(path);
  file << FormatProblemList(cases);
  file.close();
  if (file) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path);
}

absl::StatusOr<std::vector<std::string>> SuggestTuning(
    absl::Span<const job::Record> records, const Globals& globals) {
  std::map<std::string, std::vector<job::Record>> by_cudnn;
  for (const job::Record& record : records) {
    if (!DeepSweepWouldHelp(record)) continue;
    by_cudnn[FormatCudnn(record.cudnn().version())].push_back(record);
  }
  std::vector<std::string> lines;
  for (const auto& [version, group] : by_cudnn) {
    std::set<std::string> keys;
    for (const job::Record& record : group) {
      keys.insert(ProblemKey(record.problem()));
    }
    ASSIGN_OR_RETURN(const std::string file, ShapesFile(keys));
    RETURN_IF_ERROR(SaveShapes(group, file));
    lines.push_back(
        absl::StrFormat("%s no deep sweep for cuDNN %s; run: %s",
                        Counted(keys.size(), "case has", "cases have"), version,
                        TuneCommandLine(group, file, globals)));
  }
  return lines;
}

}  // namespace tunerd::ctl
