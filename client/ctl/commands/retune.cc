// tunerctl retune: sweeps the cache's shapes again, and shows what changed.

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "base/proto_time.h"
#include "client/ctl/access/batches.h"
#include "client/ctl/access/entries.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/filter_flags.h"
#include "client/ctl/flags/request_flags.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/output/text_table.h"
#include "conv/choice.h"
#include "conv/decision.h"
#include "conv/key.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

// Lists each distinct problem once, with the kernel that it has had until now.
struct KnownCases {
  std::vector<Case> cases;
  std::vector<Answer> before;
};

// `before` is this daemon's answer if it has one, else that of the newest entry
// which the filters select.
absl::StatusOr<KnownCases> FindKnownCases(const TunerClient& tuner,
                                          const FilterFlags& filters,
                                          const v1::Constraints& constraints) {
  ASSIGN_OR_RETURN(const v1::ListRulesResponse rules,
                   tuner.daemon.connection->ListRules(kCallTimeout));
  KeyState state;
  state.denials.assign(rules.denials().begin(), rules.denials().end());
  const DecideOptions options = {.constraints = constraints,
                                 .want_rewrites = true};
  KnownCases known;
  struct Seen {
    size_t index;
    absl::Time newest = absl::InfinitePast();
  };
  absl::flat_hash_map<std::string, Seen> seen;
  const auto visit = [&](const v1::Entry& entry) {
    const v1::Key& key = entry.key();
    const auto [it, is_new] =
        seen.emplace(ProblemKey(key.problem()), Seen{known.cases.size()});
    if (is_new) {
      known.cases.push_back(ToCase(key.problem()));
      known.before.emplace_back();
    }
    if (FromProto(entry.measured_at()) < it->second.newest) return true;
    it->second.newest = FromProto(entry.measured_at());
    state.entry = entry;
    known.before[it->second.index] = {
        key.device(), key.cudnn(),
        DecideFrom(key, state, options, v1::OUTCOME_HIT)
            .value_or(v1::Decision())};
    return true;
  };
  for (const v1::Filter& filter : filters.Filters()) {
    RETURN_IF_ERROR(ForEachEntry(tuner.daemon, filter, visit));
  }
  v1::DecideRequest request;
  *request.mutable_constraints() = constraints;
  ASSIGN_OR_RETURN(const std::vector<Answer> own,
                   DecideAll(tuner, request, known.cases));
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i].decision.has_pick()) known.before[i] = own[i];
  }
  return known;
}

double ServedUs(const Answer& answer) {
  return Served(answer.decision).timing().time_us();
}

std::string ServedName(const Case& c, const Answer& answer) {
  return FormatChoice(c.problem.pass(), Served(answer.decision).choice());
}

std::string PercentChange(double before_us, double after_us) {
  if (before_us <= 0 || after_us <= 0) return "-";
  return absl::StrFormat("%+.1f%%", 100 * (after_us / before_us - 1));
}

Record RetuneRecord(const Case& c, const Answer& before, const Answer& after) {
  const v1::Candidate& plain = before.decision.pick();
  const v1::Candidate& rewrite = before.decision.rewrite();
  return ResultRecord(
      c, after,
      {{"before_gpu", TextCell(before.device.name())},
       {"before_cudnn", FormatCudnn(before.cudnn)},
       {"before_choice",
        TextCell(FormatChoice(c.problem.pass(), plain.choice()))},
       {"before_us", TimeCell(plain)},
       {"before_rewrite", TextCell(RewriteWords(rewrite.choice()))},
       {"before_rewrite_us", TimeCell(rewrite)}});
}

std::string RetuneTable(const KnownCases& known,
                        absl::Span<const Answer> answers) {
  const std::string setup = DescribeSetup(answers[0].device, answers[0].cudnn);
  TextTable table("<<>>><",
                  {"PASS", "API", "BEFORE", "AFTER", "CHANGE", "CHOICE"});
  std::string layer;
  for (size_t i = 0; i < answers.size(); ++i) {
    const Case& c = known.cases[i];
    const Answer& before = known.before[i];
    const Answer& after = answers[i];
    if (std::string next = DescribeLayer(c); next != layer) {
      layer = std::move(next);
      table.AddLines(Wrapped("", layer, ", ", 4));
    }
    table.AddRow({Name(c.layer.pass), Name(c.problem.api()),
                  TimeText(ServedUs(before)), TimeText(ServedUs(after)),
                  PercentChange(ServedUs(before), ServedUs(after)),
                  ServedName(c, after)});
    const auto remark = [&table](absl::string_view text) {
      table.AddLines(Wrapped("    ! ", text, " ", 6));
    };
    const std::string source = DescribeSetup(before.device, before.cudnn);
    if (before.decision.has_pick() &&
        (source != setup || ServedName(c, before) != ServedName(c, after))) {
      remark(absl::StrCat("was ", ServedName(c, before),
                          source != setup ? " on " + source : ""));
    }
    if (!after.decision.has_pick()) remark(WhyUnanswered(after.decision));
    if (after.decision.outcome() == v1::OUTCOME_PINNED)
      remark("pinned, so the choice stays");
    if (const auto why = after.decision.provisional())
      remark("provisional (" + Name(why) + ")");
  }
  return setup + "\n" + table.Text();
}

std::string RetuneSummary(const KnownCases& known,
                          absl::Span<const Answer> answers) {
  size_t compared = 0, changed = 0;
  double before_us = 0, after_us = 0;
  for (size_t i = 0; i < answers.size(); ++i) {
    if (ServedUs(known.before[i]) <= 0 || ServedUs(answers[i]) <= 0) continue;
    ++compared;
    changed += ServedName(known.cases[i], known.before[i]) !=
               ServedName(known.cases[i], answers[i]);
    before_us += ServedUs(known.before[i]);
    after_us += ServedUs(answers[i]);
  }
  if (compared == 0) return "No case has a time both before and after";
  return absl::StrFormat("%d of %s changed; %s before, %s after (%s)", changed,
                         Counted(compared, "choice", "choices"),
                         TimeText(before_us), TimeText(after_us),
                         PercentChange(before_us, after_us));
}

class RetuneCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    effort_.Declare(flags);
    flags.Value("--with-cudnn", "VERSION|DIR",
                "To sweep with. Default: the one PyTorch would load",
                [this](absl::string_view text) { return cudnn_.Set(text); });
    flags.Switch("--dry-run", dry_run_, "Only show the cases");
    filters_.Declare(flags);
    return {"retune",
            "Sweep the known shapes again, and compare",
            {"retune --effort deep --pass wgrad",
             "retune --cudnn 9.14 --with-cudnn 9.19",
             "retune --gpu A100 --dry-run"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    ASSIGN_OR_RETURN(v1::TuneRequest request, effort_.Request());
    request.set_again(true);
    ASSIGN_OR_RETURN(const TunerClient tuner,
                     ConnectTuner(globals, cudnn_, out));
    ASSIGN_OR_RETURN(const KnownCases known,
                     FindKnownCases(tuner, filters_, request.constraints()));
    const std::vector<Case>& cases = known.cases;
    if (cases.empty()) {
      out.Note(absl::StrCat("No entry ",
                            filters_.empty() ? "is" : "is selected", " in ",
                            tuner.daemon.status.db_path()));
    }
    if (dry_run_) {
      WriteCases(cases, globals.format, out);
      return Exit::kDone;
    }
    std::optional<RecordWriter> records;
    if (globals.format != Format::kTable) {
      records.emplace(globals.format, RetuneRecord({}, {}, {}), out);
    }
    const auto [answers, status] = TuneAll(
        tuner, request, cases, out, [&](size_t i, const Answer& answer) {
          if (!records) return;
          records->Write(RetuneRecord(cases[i], known.before[i], answer));
        });
    if (!cases.empty()) {
      if (!records) out.Write(RetuneTable(known, answers));
      out.Note(RetuneSummary(known, answers));
    }
    if (!status.ok()) out.Fault(status);
    return std::ranges::all_of(answers, HasPick) ? Exit::kDone : Exit::kFailed;
  }

 private:
  FilterFlags filters_;
  EffortFlags effort_;
  CudnnChoice cudnn_;
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeRetuneCommand() {
  return std::make_unique<RetuneCommand>();
}

}  // namespace tunerd::ctl
