// tunerctl report: where a list's time goes, and what would change it.

#include "client/ctl/command.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "client/ctl/access/batches.h"
#include "client/ctl/access/cache_access.h"
#include "client/ctl/flags/case_flags.h"
#include "client/ctl/flags/request_flags.h"
#include "client/ctl/report/render.h"

namespace tunerd::ctl {
namespace {

// A report holds each case and its answer once for every scenario.
constexpr size_t kMaxReportCases = 10'000;

std::vector<v1::Decision> DecisionsOf(absl::Span<const Answer> answers) {
  std::vector<v1::Decision> decisions;
  for (const Answer& answer : answers) decisions.push_back(answer.decision);
  return decisions;
}

absl::Status WritePage(const std::string& path, const std::string& html) {
  std::ofstream file(path, std::ios::binary);
  file << html;
  file.close();
  if (file) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path);
}

// Sweeps the scenario's new problems, and fills in `query.decisions`.
absl::Status RunScenario(const TunerClient& tuner, const v1::TuneRequest& tune,
                         ScenarioQuery& query, Console& out) {
  if (query.scenario.changes_layout()) {
    const auto [answers, status] = TuneAll(tuner, tune, query.cases, out);
    query.decisions = DecisionsOf(answers);
    return status;
  }
  v1::DecideRequest request;
  *request.mutable_constraints() = query.constraints;
  ASSIGN_OR_RETURN(const std::vector<Answer> answers,
                   DecideAll(tuner, request, query.cases));
  query.decisions = DecisionsOf(answers);
  return absl::OkStatus();
}

// The rest of the report stands without it.
std::vector<v1::Saving> SavedByDay(const TunerClient& tuner, Console& out) {
  const auto savings = tuner.daemon.connection->ListSavings(
      RecentSavings(kUsualSavingsPeriod), kCallTimeout);
  if (savings.ok()) return {savings->days().begin(), savings->days().end()};
  out.Note(absl::StrCat("warning: the page has no chart of savings: ",
                        savings.status().message()));
  return {};
}

class ReportCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    cases_.Declare(flags);
    cudnn_.Declare(flags);
    effort_.Declare(flags);
    flags.Text("--html", "FILE", html_, "Also write a page with charts");
    return {"report",
            "Show where a list's time goes, and what would save some",
            {"report examples/resnet50.csv",
             "report shapes.csv --pass fwd --html report.html"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    ASSIGN_OR_RETURN(const v1::TuneRequest request, effort_.Request());
    ASSIGN_OR_RETURN(std::vector<Case> cases,
                     cases_.Load(out, kMaxReportCases));
    const size_t unused =
        std::erase_if(cases, [](const Case& c) { return c.count == 0; });
    if (cases.empty()) {
      return absl::InvalidArgumentError(
          "every case has the count 0, so a step runs nothing");
    }
    if (unused > 0) {
      out.Note("left out " + Counted(unused, "case", "cases") +
               " with the count 0");
    }
    std::error_code absent;
    if (std::filesystem::equivalent(html_, cases_.file(), absent)) {
      return absl::InvalidArgumentError("--html would overwrite the list");
    }
    ASSIGN_OR_RETURN(const TunerClient tuner,
                     ConnectTuner(globals, cudnn_, out));
    const auto [answers, status] = TuneAll(tuner, request, cases, out);
    RETURN_IF_ERROR(status);
    if (std::ranges::none_of(answers, HasPick)) {
      return absl::FailedPreconditionError(
          "no case has an answer: " + WhyUnanswered(answers.front().decision));
    }
    std::vector<ScenarioQuery> queries = PlanScenarios(cases);
    for (ScenarioQuery& query : queries) {
      RETURN_IF_ERROR(RunScenario(tuner, request, query, out));
    }

    const Report report = ComputeReport(cases, DecisionsOf(answers), queries);
    const std::string list = std::filesystem::path(cases_.file()).filename();
    ReportSubject subject = {list == "-" ? "" : list, answers.front().device,
                             answers.front().cudnn};
    if (globals.format == Format::kTable) {
      out.Write(ReportText(report, subject));
    } else {
      WriteReportRecords(report, subject, globals.format, out);
    }
    if (!html_.empty()) {
      subject.saved_by_day = SavedByDay(tuner, out);
      RETURN_IF_ERROR(WritePage(html_, ReportHtml(report, subject)));
      out.Note("Wrote " + html_);
    }
    return report.unanswered.empty() ? Exit::kDone : Exit::kFailed;
  }

 private:
  CaseFlags cases_;
  CudnnChoice cudnn_;
  EffortFlags effort_;
  std::string html_;
};

}  // namespace

std::unique_ptr<Command> MakeReportCommand() {
  return std::make_unique<ReportCommand>();
}

}  // namespace tunerd::ctl
