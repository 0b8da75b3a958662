#include "client/ctl/run/summary.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "conv/list/layer.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

const char* WhyProvisional(v1::Provisional cause) {
  switch (cause) {
    case v1::PROVISIONAL_CONTENTION:
      return "another process used the GPU during the sweep";
    case v1::PROVISIONAL_MEMORY:
      return "the GPU was too full to try every kernel";
    case v1::PROVISIONAL_DEADLINE:
      return "the sweep's deadline cut it short";
    default:
      return "the sweep is to be repeated";
  }
}

bool IsMiss(const job::Record& record) {
  return record.outcome() == v1::OUTCOME_MISS ||
         record.outcome() == v1::OUTCOME_ERROR;
}

// Null if every execution of a served kernel was counted.
const char* WhatIsUncounted(const job::Record& record) {
  if (IsMiss(record)) return nullptr;
  if (record.problem().api() == v1::API_LEGACY) {
    return "executions in cuDNN's legacy API";
  }
  if (record.rebuilds_plans()) return "executions of the program's own plans";
  return record.captured() ? "the replays of CUDA graphs" : nullptr;
}

}  // namespace

JobSummary JobSummary::Of(absl::Span<const job::Record> records,
                          absl::Duration duration) {
  JobSummary sum = {.duration = duration};
  std::set<std::string> uuids;
  for (const job::Record& record : records) {
    switch (record.outcome()) {
      case v1::OUTCOME_HIT:
      case v1::OUTCOME_PINNED:
        ++sum.hits;
        break;
      case v1::OUTCOME_SWEPT:
        ++sum.sweeps;
        break;
      case v1::OUTCOME_NEAREST:
        ++sum.nearest;
        break;
      default:
        ++sum.misses;
        if (!record.message().empty()) ++sum.miss_causes[record.message()];
    }
    if (record.provisional() != v1::PROVISIONAL_UNSPECIFIED) {
      ++sum.provisional[record.provisional()];
    }
    sum.other_layout +=
        record.tuned_in_other_layout() && record.outcome() != v1::OUTCOME_HIT;
    if (const char* what = WhatIsUncounted(record)) ++sum.uncounted[what];
    sum.may_hide_depthwise |= MayHaveUnseenNeighbour(ToLayer(record.problem()));
    uuids.insert(record.gpu_uuid());
    sum.spent += absl::Seconds(record.seconds());
    sum.executions += record.executions();
    sum.rewritten_executions += record.rewritten_executions();
    sum.served_time += absl::Nanoseconds(record.served_ns());
    sum.heuristic_time += absl::Nanoseconds(record.heuristic_ns());
  }
  sum.gpus = uuids.size();
  return sum;
}

std::string JobSummary::CountsLine() const {
  if (hits + sweeps + misses + nearest == 0) {
    return "the job asked about no convolution";
  }
  return absl::StrFormat(
      "%s, %s, %s%s; %s spent", Counted(hits, "hit", "hits"),
      Counted(sweeps, "sweep", "sweeps"), Counted(misses, "miss", "misses"),
      nearest > 0 ? absl::StrCat(", ", nearest, " from nearest sizes") : "",
      FormatTime(spent));
}

std::string JobSummary::GainLine() const {
  // Less than this share is within the noise of a sweep's times.
  constexpr double kLeastGain = 0.01;
  if (heuristic_time == absl::ZeroDuration()) {
    return executions > 0 && uncounted.empty()
               ? "no gain in GPU time: the job ran the heuristic's picks"
               : "";
  }
  const absl::Duration saved = heuristic_time - served_time;
  if (absl::AbsDuration(saved) < kLeastGain * heuristic_time) {
    return "no gain in GPU time: the heuristic's picks are as fast";
  }
  return absl::StrFormat(
      "%s an estimated %s of GPU time, %.1f%% of the run: the served "
      "convolutions took %s, against %s with the heuristic's picks",
      saved > absl::ZeroDuration() ? "saved" : "lost",
      FormatTime(absl::AbsDuration(saved)),
      100 * absl::FDivDuration(absl::AbsDuration(saved),
                               static_cast<int64_t>(gpus) * duration),
      FormatTime(served_time), FormatTime(heuristic_time));
}

size_t JobSummary::UncountedCases() const {
  size_t cases = 0;
  for (const auto& [what, count] : uncounted) cases += count;
  return cases;
}

std::vector<std::string> JobSummary::UncountedLines() const {
  std::vector<std::string> lines;
  lines.reserve(uncounted.size());
  for (const auto& [what, count] : uncounted) {
    lines.push_back(absl::StrCat(heuristic_time == absl::ZeroDuration()
                                     ? "the gain is unknown"
                                     : "the estimate is incomplete",
                                 ": tunerd cannot count ", what, " (",
                                 Counted(count, "case", "cases"), ")"));
  }
  return lines;
}

std::vector<std::string> JobSummary::MissCauseLines() const {
  constexpr size_t kMostCauses = 3;
  std::vector<std::pair<std::string, size_t>> causes(miss_causes.begin(),
                                                     miss_causes.end());
  std::ranges::stable_sort(causes, std::greater(),
                           [](const auto& cause) { return cause.second; });
  std::vector<std::string> lines;
  size_t others = 0;
  for (const auto& [cause, count] : causes) {
    if (lines.size() == kMostCauses) {
      others += count;
    } else {
      lines.push_back(absl::StrCat(Counted(count, "miss", "misses"), ": ",
                                   Printable(cause)));
    }
  }
  if (others > 0) {
    lines.push_back(Counted(others, "miss", "misses") +
                    ": other causes, which TUNERD_LOG=1 shows");
  }
  return lines;
}

std::vector<std::string> JobSummary::ProvisionalLines() const {
  std::vector<std::string> lines;
  lines.reserve(provisional.size());
  for (const auto& [cause, count] : provisional) {
    lines.push_back(
        absl::StrCat(count, " provisional: ", WhyProvisional(cause)));
  }
  return lines;
}

std::string JobSummary::OtherLayoutLine() const {
  if (other_layout == 0) return "";
  return absl::StrCat(
      Counted(other_layout, "case was", "cases were"),
      " tuned in the other layout only, which gives no hit; torch.compile, "
      "for one, changes the layout of an eager run");
}

std::string JobSummary::UnseenLine() const {
  if (hits + sweeps + misses + nearest > 0) return "";
  return "likely reasons: it ran on the CPU, cuDNN is off or not version 9, or "
         "its convolutions are fused, or depthwise and channels first";
}

std::string JobSummary::DepthwiseLine() const {
  if (!may_hide_depthwise) return "";
  return "if the model has depthwise layers, make it channels last: PyTorch "
         "now runs most without cuDNN, unseen by tunerd";
}

Record JobSummary::ToRecord() const {
  uint64_t provisional_count = 0;
  for (const auto& [cause, count] : provisional) provisional_count += count;
  const auto estimate = [this](absl::Duration time) {
    return heuristic_time == absl::ZeroDuration()
               ? Cell()
               : Cell(absl::ToDoubleSeconds(time));
  };
  return {
      {"hits", uint64_t{hits}},
      {"sweeps", uint64_t{sweeps}},
      {"misses", uint64_t{misses}},
      {"nearest", uint64_t{nearest}},
      {"provisional", provisional_count},
      {"other_layout", uint64_t{other_layout}},
      {"miss_causes", TextCell(absl::StrJoin(MissCauseLines(), "\n"))},
      {"provisional_causes", TextCell(absl::StrJoin(ProvisionalLines(), "\n"))},
      {"spent_s", absl::ToDoubleSeconds(spent)},
      {"job_s", absl::ToDoubleSeconds(duration)},
      {"executions", executions},
      {"rewritten_executions", rewritten_executions},
      {"served_s", estimate(served_time)},
      {"heuristic_s", estimate(heuristic_time)},
      {"saved_s", estimate(heuristic_time - served_time)}};
}

std::vector<std::string> MissLines(absl::Span<const job::Record> records) {
  std::vector<std::string> lines;
  std::set<std::string> seen;
  for (const job::Record& record : records) {
    if (!IsMiss(record)) continue;
    std::string line = absl::StrCat("miss: ", Describe(record.problem()), ": ",
                                    Printable(record.message()));
    if (seen.insert(line).second) lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace tunerd::ctl
