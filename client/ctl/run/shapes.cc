#include "client/ctl/run/shapes.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/job/usage.h"
#include "conv/key.h"
#include "conv/list/problem_list.h"
#include "conv/names.h"
#include "conv/nearest.h"
#include "conv/problem.h"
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
  return record.sweep_deferred() ||
         record.miss_reason() == v1::MISS_REASON_OTHER_CUDNN ||
         (record.effort() == v1::EFFORT_QUICK &&
          record.outcome() != v1::OUTCOME_PINNED);
}

bool AnyDeferred(const std::vector<job::Record>& records) {
  return std::ranges::any_of(records, &job::Record::sweep_deferred);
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
  return absl::StrFormat("tunerctl tune %s --effort deep%s --cudnn %s %s",
                         ShellWord(file),
                         AnyDeferred(records) ? " --for-xla" : "",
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

struct UsedLayer {
  // Of the gradient that ran most, if any, since evaluation adds forward passes
  // and a first layer has no data gradient.
  uint64_t Executions() const {
    uint64_t most = 0;
    for (const auto& [pass, executions] : passes) {
      if (pass != v1::PASS_FWD || passes.size() == 1) {
        most = std::max(most, executions);
      }
    }
    return most;
  }

  double Work() const {
    return static_cast<double>(Executions()) * Flops(problem);
  }

  v1::Problem problem;                  // Of any pass.
  std::map<v1::Pass, uint64_t> passes;  // With their executions.
  bool rare = false;
};

std::vector<UsedLayer> LayersOf(absl::Span<const job::Record> records) {
  std::vector<UsedLayer> layers;
  std::map<std::string, size_t> places;
  for (const job::Record& record : records) {
    v1::Problem forward = record.problem();
    forward.set_pass(v1::PASS_FWD);
    const auto [place, is_new] =
        places.try_emplace(ProblemKey(forward), layers.size());
    if (is_new) layers.push_back({forward});
    layers[place->second].passes[record.problem().pass()] +=
        record.executions();
  }
  return layers;
}

// Marks the sizes that a layer seldom has, such as an epoch's short last batch.
// A size that runs seldom but is large, as after an upsampler, is part of a
// step.
void MarkRareSizes(std::vector<UsedLayer>& layers) {
  constexpr uint64_t kRareRatio = 10;
  const auto without_size = [](const UsedLayer& layer) {
    v1::Key key;
    *key.mutable_problem() = layer.problem;
    return LayerKey(key).value_or(ProblemKey(layer.problem));
  };
  std::map<std::string, const UsedLayer*> most_used;
  for (const UsedLayer& layer : layers) {
    const UsedLayer*& most = most_used[without_size(layer)];
    if (most == nullptr || layer.Executions() > most->Executions())
      most = &layer;
  }
  for (UsedLayer& layer : layers) {
    const UsedLayer& usual = *most_used[without_size(layer)];
    layer.rare = layer.Executions() > 0 &&
                 layer.Executions() < usual.Executions() / kRareRatio &&
                 layer.Work() < usual.Work() / kRareRatio;
  }
}

}  // namespace

absl::Status SaveShapes(absl::Span<const job::Record> records,
                        const std::string& path) {
  std::vector<UsedLayer> layers = LayersOf(records);
  MarkRareSizes(layers);
  uint64_t steps = UINT64_MAX;
  for (const UsedLayer& layer : layers) {
    if (layer.Executions() > 0 && !layer.rare)
      steps = std::min(steps, layer.Executions());
  }
  std::vector<Case> cases;
  for (UsedLayer& layer : layers) {
    const double per_step =
        static_cast<double>(layer.Executions()) / static_cast<double>(steps);
    for (const auto& [pass, executions] : layer.passes) {
      layer.problem.set_pass(pass);
      cases.push_back(ToCase(layer.problem));
      cases.back().count =
          layer.rare ? 0
                     : std::llround(std::clamp<double>(per_step, 1, kMaxCount));
    }
  }
  std::ofstream file(path);
  file << FormatProblemList(cases);
  file.close();
  if (file) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path);
}

absl::StatusOr<std::vector<TuningAdvice>> SuggestTuning(
    absl::Span<const job::Record> records, const Globals& globals) {
  std::map<std::string, std::vector<job::Record>> by_cudnn;
  for (const job::Record& record : records) {
    if (!DeepSweepWouldHelp(record)) continue;
    by_cudnn[FormatCudnn(record.cudnn().version())].push_back(record);
  }
  std::vector<TuningAdvice> advice;
  for (const auto& [version, group] : by_cudnn) {
    std::set<std::string> keys;
    for (const job::Record& record : group) {
      keys.insert(ProblemKey(record.problem()));
    }
    ASSIGN_OR_RETURN(const std::string file, ShapesFile(keys));
    advice.push_back({keys.size(), TuneCommandLine(group, file, globals),
                      !PathExists(file), AnyDeferred(group)});
    RETURN_IF_ERROR(SaveShapes(group, file));
  }
  return advice;
}

}  // namespace tunerd::ctl
