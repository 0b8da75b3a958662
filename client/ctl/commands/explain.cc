// tunerctl explain: every kernel of a case, and what became of it.

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/proto_time.h"
#include "base/units.h"
#include "client/ctl/access/batches.h"
#include "client/ctl/access/entries.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/case_flags.h"
#include "client/ctl/flags/request_flags.h"
#include "client/ctl/output/explanation.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/output/text_table.h"
#include "conv/choice.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

// The names of the fields that are set.
std::vector<std::string> NoteNames(const v1::Notes& notes) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::Notes::GetReflection()->ListFields(notes, &fields);
  std::vector<std::string> names;
  for (const auto* field : fields) names.emplace_back(field->name());
  return names;
}

std::string DescribeSweep(const v1::Entry& entry) {
  std::string text = absl::StrFormat(
      "%s sweep of %s in %s, %s", Name(entry.effort()),
      Counted(entry.candidates_run(), "kernel", "kernels"),
      FormatTime(FromProto(entry.sweep_time())),
      absl::FormatTime("%F %R UTC", FromProto(entry.measured_at()),
                       absl::UTCTimeZone()));
  if (entry.key().problem().api() == v1::API_GRAPH &&
      !entry.rewrites_searched()) {
    text += "; rewrites not searched";
  }
  if (entry.provisional() != v1::PROVISIONAL_UNSPECIFIED) {
    absl::StrAppend(&text, "; provisional (", Name(entry.provisional()), ")");
  }
  return text;
}

void AddKernelRow(v1::Pass pass, const ExplainedKernel& explained, bool runs,
                  TextTable& table) {
  const v1::Candidate& c = explained.candidate;
  const v1::Timing& timing = c.timing();
  const bool known = c.has_timing() || c.has_check();
  table.AddRow(
      {absl::StrCat(runs ? "* " : "",
                    explained.place > 0 ? absl::StrCat(explained.place) : "-"),
       TimeText(timing.time_us()),
       timing.samples() > 1
           ? absl::StrFormat("%.1f%%",
                             100 * timing.spread_us() / timing.time_us())
           : "-",
       TimeText(timing.host_us()),
       known ? FormatBytes(c.workspace_bytes()) : "-",
       c.has_check() ? absl::StrFormat("%.1e/%.1e", c.check().error(),
                                       c.check().tolerance())
                     : "-",
       FormatChoice(pass, c.choice())});
  std::vector<std::string> marks = NoteNames(c.notes());
  if (c.has_timing() && timing.samples() == 0) marks.push_back("one cold run");
  if (explained.baseline) marks.insert(marks.begin(), "the heuristic's pick");
  if (explained.pinned) marks.insert(marks.begin(), "pinned");
  std::string text = explained.VerdictName();
  if (!explained.why.empty()) absl::StrAppend(&text, ": ", explained.why);
  if (!marks.empty())
    absl::StrAppend(&text, " [", absl::StrJoin(marks, ", "), "]");
  table.AddLines(Wrapped(std::string(7, ' '), text, " ", 9));
}

std::string ExplanationText(const Case& c, const v1::Entry& entry,
                            const v1::Decision& decision,
                            absl::Span<const ExplainedKernel> kernels) {
  std::string text = Wrapped("\n", DescribeLayer(c), ", ", 4);
  const std::string lead =
      absl::StrCat(Name(c.layer.pass), ", ", Name(c.problem.api()), " API: ");
  if (entry.has_measured_at())
    text += Wrapped(lead, DescribeSweep(entry), " ", 4);
  if (!decision.has_pick()) {
    text += Wrapped(lead + Name(decision.outcome()) + ": ",
                    WhyUnanswered(decision), " ", 4);
  } else if (!entry.has_measured_at()) {
    text += lead + "no entry, only a pin\n";
  } else if (decision.prefer_heuristic()) {
    text += "The heuristic's pick went untimed, so a client runs that first.\n";
  }
  if (kernels.empty()) return text;
  TextTable table(">>>>>><", {"#", "TIME", "SPREAD", "HOST", "WORKSPACE",
                              "ERROR/TOLERANCE", "CHOICE"});
  const auto runs = decision.has_rewrite() ? ExplainedKernel::kRewritten
                                           : ExplainedKernel::kServed;
  for (const ExplainedKernel& explained : kernels) {
    AddKernelRow(c.problem.pass(), explained, explained.verdict == runs, table);
  }
  return text + table.Text();
}

// If `explained` is null, returns the row of a miss or an error.
Record KernelRecord(const Case& c, const Answer& answer,
                    const ExplainedKernel* explained) {
  const ExplainedKernel s =
      explained != nullptr ? *explained : ExplainedKernel();
  const v1::Candidate& candidate = s.candidate;
  const v1::Timing& timing = candidate.timing();
  const auto only_if = [](bool known, const Cell& cell) {
    return known ? cell : Cell();
  };
  return CaseRecord(
      c,
      {{"gpu", TextCell(answer.device.name())},
       {"cudnn", FormatCudnn(answer.cudnn)},
       {"verdict", explained != nullptr ? s.VerdictName()
                                        : Name(answer.decision.outcome())},
       {"place", only_if(s.place > 0, int64_t{s.place})},
       {"choice", TextCell(FormatChoice(c.problem.pass(), candidate.choice()))},
       {"time_us", TimeCell(candidate)},
       {"spread_us", only_if(timing.samples() > 1, timing.spread_us())},
       {"host_us", only_if(timing.samples() > 0, timing.host_us())},
       {"workspace_bytes",
        only_if(candidate.has_timing() || candidate.has_check(),
                candidate.workspace_bytes())},
       {"notes", TextCell(absl::StrJoin(NoteNames(candidate.notes()), " "))},
       {"error", only_if(candidate.has_check(), candidate.check().error())},
       {"tolerance",
        only_if(candidate.has_check(), candidate.check().tolerance())},
       {"baseline", s.baseline},
       {"pinned", s.pinned},
       {"cause", TextCell(Name(s.cause))},
       {"message",
        TextCell(explained != nullptr ? s.why
                                      : WhyUnanswered(answer.decision))},
       {"rewrite", TextCell(RewriteWords(candidate.choice()))}});
}

class ExplainCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    cases_.Declare(flags);
    cudnn_.Declare(flags);
    constraints_.Declare(flags);
    return {"explain",
            "Show a case's kernels, and why each won or lost",
            {"explain --dtype f16 --input 32x64x56x56 --out-channels 64 \\\n"
             "                   --kernel 3 --pass wgrad --deterministic",
             "explain examples/resnet50.csv --format csv"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    ASSIGN_OR_RETURN(const std::vector<Case> cases, cases_.Load(out));
    ASSIGN_OR_RETURN(const TunerClient tuner,
                     ConnectTuner(globals, cudnn_, out));
    const v1::DecideRequest request = constraints_.Request();
    ASSIGN_OR_RETURN(const std::vector<Answer> answers,
                     DecideAll(tuner, request, cases));
    ASSIGN_OR_RETURN(const v1::ListRulesResponse rules,
                     tuner.daemon.connection->ListRules(kCallTimeout));
    std::optional<RecordWriter> records;
    if (globals.format == Format::kTable) {
      out.Write(DescribeSetup(answers[0].device, answers[0].cudnn) + "\n");
    } else {
      records.emplace(globals.format, KernelRecord({}, {}, nullptr), out);
    }
    Exit exit = Exit::kDone;
    for (size_t i = 0; i < cases.size() && out.ok(); ++i) {
      const v1::Decision& decision = answers[i].decision;
      if (decision.outcome() == v1::OUTCOME_ERROR) exit = Exit::kFailed;
      if (!decision.has_pick() && exit == Exit::kDone) exit = Exit::kMiss;
      ASSIGN_OR_RETURN(const v1::Entry entry,
                       FetchEntry(tuner, cases[i].problem));
      const std::vector<ExplainedKernel> kernels =
          Explain(entry, rules, request.constraints(), decision);
      if (!records) {
        out.Write(ExplanationText(cases[i], entry, decision, kernels));
        continue;
      }
      if (!decision.has_pick())
        records->Write(KernelRecord(cases[i], answers[i], nullptr));
      for (const ExplainedKernel& explained : kernels) {
        records->Write(KernelRecord(cases[i], answers[i], &explained));
      }
    }
    return exit;
  }

 private:
  CaseFlags cases_;
  CudnnChoice cudnn_;
  ConstraintFlags constraints_;
};

}  // namespace

std::unique_ptr<Command> MakeExplainCommand() {
  return std::make_unique<ExplainCommand>();
}

}  // namespace tunerd::ctl
