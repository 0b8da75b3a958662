// tunerd-kernel-bench: how good are the kernels that tunerd picks?

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "bench/kernels/pick_timer.h"
#include "bench/kernels/roofline.h"
#include "bench/kernels/tuning.h"
#include "conv/choice.h"
#include "conv/list/problem_list.h"
#include "conv/names.h"
#include "dnn/driver.h"
#include "host/cudnn_install.h"

namespace tunerd {
namespace {

struct BenchOptions {
  std::string list;
  std::string api = "graph";
  std::vector<std::string> efforts = {"quick"};
  double budget = 2;
  bool rewrites = true;
  std::string cudnn_dir;
  std::string keep;
};

// One tuning from an empty cache, and its picks' times.
struct EffortRun {
  std::string effort;
  Tuning tuning;
};

struct Row {
  std::string name;
  double floor_us;
  PickTimes times;
};

std::string Cell(const std::optional<double>& us) {
  return us ? absl::StrFormat(" %10.1f", *us) : absl::StrFormat(" %10s", "-");
}

void PrintRatios(const std::vector<Row>& rows, size_t pick, const char* rival,
                 std::optional<double> PickTimes::*rival_time) {
  double log_sum = 0;
  double best = 0;
  double worst = INFINITY;
  int count = 0;
  std::string slower;
  for (const Row& row : rows) {
    const std::optional<double>& ours = row.times.picks[pick];
    const std::optional<double>& theirs = row.times.*rival_time;
    if (!ours || !theirs) continue;
    const double ratio = *theirs / *ours;
    log_sum += std::log(ratio);
    best = std::max(best, ratio);
    worst = std::min(worst, ratio);
    ++count;
    if (*ours > std::max(*theirs * 1.03, *theirs + 1)) {
      absl::StrAppendFormat(&slower, " [%s %.3fx]", row.name, ratio);
    }
  }
  if (count == 0) return;
  absl::PrintF(
      "  over %-12s %.3fx (%.3f to %.2f in %d cases); slower by 3%% and 1 "
      "us:%s\n",
      rival, std::exp(log_sum / count), worst, best, count,
      slower.empty() ? " none" : slower);
}

void PrintSummary(const std::vector<Row>& rows, size_t pick,
                  const EffortRun& run) {
  double log_share = 0;
  int answered = 0;
  for (const Row& row : rows) {
    if (const std::optional<double>& ours = row.times.picks[pick]) {
      log_share += std::log(row.floor_us / *ours);
      ++answered;
    }
  }
  absl::PrintF("%s: %d of %d answered in %.2f s, at %.0f%% of the roofline\n",
               run.effort, answered, rows.size(),
               absl::ToDoubleSeconds(run.tuning.elapsed),
               100 * std::exp(log_share / answered));
  if (const auto provisional = std::ranges::count_if(
          run.tuning.decisions, &v1::Decision::provisional)) {
    absl::PrintF("  %d entries are provisional\n", provisional);
  }
  if (const auto rewrites = std::ranges::count_if(run.tuning.decisions,
                                                  &v1::Decision::has_rewrite)) {
    absl::PrintF("  %d picks are rewrites\n", rewrites);
  }
  PrintRatios(rows, pick, "heuristic", &PickTimes::heuristic);
  PrintRatios(rows, pick, "best of ten", &PickTimes::best_of_ten);
  PrintRatios(rows, pick, "FindEx", &PickTimes::find_ex);
}

// How far the picks of repeated sweeps of one effort are apart.
void PrintAgreement(const std::vector<Row>& rows, const std::string& effort,
                    const std::vector<std::string>& efforts) {
  const auto sweeps = std::ranges::count(efforts, effort);
  if (sweeps < 2) return;
  std::pair<double, std::string> widest;
  for (const Row& row : rows) {
    std::vector<double> times;
    for (size_t i = 0; i < efforts.size(); ++i) {
      if (efforts[i] == effort)
        times.push_back(row.times.picks[i].value_or(INFINITY));
    }
    const auto [least, most] = std::ranges::minmax(times);
    widest = std::max(widest,
                      {std::isinf(most) ? most : most / least - 1, row.name});
  }
  absl::PrintF("%d %s sweeps agree within %.2f%% (%s)\n", sweeps, effort,
               100 * widest.first, widest.second);
}

absl::StatusOr<std::vector<Case>> ReadCases(const BenchOptions& options) {
  std::ostringstream bytes;
  bytes << std::ifstream(options.list).rdbuf();
  ListDefaults defaults;
  defaults.api = options.api == "legacy" ? v1::API_LEGACY : v1::API_GRAPH;
  ASSIGN_OR_RETURN(const ProblemList list,
                   ParseProblemList(bytes.str(), defaults));
  return list.cases;
}

absl::StatusOr<std::vector<EffortRun>> TuneAll(
    const BenchOptions& options, const std::vector<Case>& cases,
    const std::vector<std::string>& daemon_flags) {
  std::string scratch = "/tmp/tunerd-bench-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) {
    return absl::FailedPreconditionError("cannot make a folder in /tmp");
  }
  v1::TuneRequest request;
  request.set_want_rewrites(options.rewrites);
  for (const Case& each : cases) *request.add_problems() = each.problem;
  *request.mutable_budget() = ToProto(absl::Seconds(options.budget));
  std::vector<EffortRun> runs;
  for (const std::string& effort : options.efforts) {
    request.set_effort(effort == "deep" ? v1::EFFORT_DEEP : v1::EFFORT_QUICK);
    const std::string folder =
        absl::StrCat(options.keep.empty() ? scratch : options.keep, "/",
                     runs.size(), "-", effort);
    ASSIGN_OR_RETURN(Tuning tuning,
                     TuneFromEmptyCache(folder, daemon_flags, request));
    runs.push_back({effort, std::move(tuning)});
  }
  // After an error it stays, for its logs.
  std::filesystem::remove_all(scratch);
  return runs;
}

absl::Status RunBench(const BenchOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<Case> cases, ReadCases(options));
  ASSIGN_OR_RETURN(const std::string cudnn_dir,
                   options.cudnn_dir.empty()
                       ? FindUserCudnn()
                       : ResolveCudnnDir(options.cudnn_dir));
  ASSIGN_OR_RETURN(const Cudnn* cudnn, Cudnn::Load(cudnn_dir));
  ASSIGN_OR_RETURN(const CudaDevice device, IdentifyDevice(0));
  ASSIGN_OR_RETURN(
      const std::vector<EffortRun> runs,
      TuneAll(options, cases,
              {"--device", device.uuid, "--cudnn-dir", cudnn_dir}));

  ASSIGN_OR_RETURN(const Roofline roofline, Roofline::Create());
  PickTimer timer(*cudnn);
  absl::PrintF("%-28s %10s %10s %10s %10s", "GPU time, us", "roofline",
               "heuristic", "best of 10", "FindEx");
  for (const std::string& effort : options.efforts)
    absl::PrintF(" %10s", effort);
  absl::PrintF("  last pick\n");
  std::vector<Row> rows;
  absl::Status timing;
  for (size_t i = 0; i < cases.size(); ++i) {
    const v1::Problem& problem = cases[i].problem;
    std::vector<v1::Choice> picks;
    picks.reserve(runs.size());
    for (const EffortRun& run : runs) {
      const v1::Decision& decision = run.tuning.decisions[i];
      picks.push_back(
          (decision.has_rewrite() ? decision.rewrite() : decision.pick())
              .choice());
    }
    Row& row = rows.emplace_back(
        absl::StrCat(cases[i].name, " ", Name(problem.pass())),
        roofline.FloorUs(problem));
    absl::StatusOr<PickTimes> timed = timer.TimePicks(problem, picks);
    if (!timed.ok()) std::cerr << row.name << ": " << timed.status() << '\n';
    timing.Update(timed.status());
    row.times = timed.value_or(PickTimes());
    row.times.picks.resize(picks.size());
    const PickTimes& times = row.times;
    absl::PrintF("%-28s%s%s%s%s", row.name, Cell(row.floor_us),
                 Cell(times.heuristic), Cell(times.best_of_ten),
                 Cell(times.find_ex));
    for (const auto& pick : times.picks) absl::PrintF("%s", Cell(pick));
    absl::PrintF("  %s %s\n", FormatChoice(problem.pass(), picks.back()),
                 runs.back().tuning.decisions[i].message());
  }

  absl::PrintF("\n%s, %s API, %s, cuDNN %s; geometric means\n",
               std::filesystem::path(options.list).filename().string(),
               options.api, device.model.name(), FormatCudnn(cudnn->version()));
  for (size_t i = 0; i < runs.size(); ++i) PrintSummary(rows, i, runs[i]);
  for (const char* effort : {"quick", "deep"})
    PrintAgreement(rows, effort, options.efforts);
  return timing;
}

int Main(int argc, char** argv) {
  BenchOptions options;
  CLI::App app(
      "Tunes a problem list from an empty cache, then times each pick beside "
      "the heuristic's first, the best of its first ten, and FindEx's first.");
  app.add_option("list", options.list, "A problem list")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--api", options.api)
      ->check(CLI::IsMember({"graph", "legacy"}));
  app.add_option("--effort", options.efforts,
                 "One tuning for each; repeat one to see how well sweeps agree")
      ->delimiter(',')
      ->check(CLI::IsMember({"quick", "deep"}));
  app.add_option("--budget", options.budget, "Seconds for each deep sweep")
      ->check(CLI::PositiveNumber);
  app.add_flag("!--no-rewrites", options.rewrites, "Time the plain picks");
  app.add_option("--cudnn-dir", options.cudnn_dir,
                 "Default: the active Python environment's, else the system's");
  app.add_option("--keep", options.keep,
                 "A folder in which to leave the caches, logs and recordings");
  CLI11_PARSE(app, argc, argv);
  setvbuf(stdout, nullptr, _IOLBF, 0);
  const absl::Status status = RunBench(options);
  if (!status.ok())
    std::cerr << "tunerd-kernel-bench: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace tunerd

int main(int argc, char** argv) { return tunerd::Main(argc, argv); }
