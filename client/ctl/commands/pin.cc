// tunerctl pin: fixes a case's choice, lists the pins, or removes one.

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "client/ctl/access/batches.h"
#include "client/ctl/access/cache_access.h"
#include "client/ctl/access/entries.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/case_flags.h"
#include "client/ctl/output/explanation.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/output/text_table.h"
#include "conv/choice.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

// Writes a row for each pin. One that was removed has only its key.
class PinWriter {
 public:
  PinWriter(Format format, Console& out) : out_(out) {
    if (format != Format::kTable) records_.emplace(format, Row({}, {}), out);
  }

  void Write(const Case& c, const v1::Pin& pin) {
    if (records_) return records_->Write(Row(c, pin));
    const v1::Pass pass = c.problem.pass();
    std::string what = FormatChoice(pass, pin.candidate().choice());
    if (pin.has_rewrite()) {
      what = absl::StrCat("the rewrite ",
                          FormatChoice(pass, pin.rewrite().choice()),
                          " (without rewrites, ", what, ")");
    }
    what = pin.has_candidate() ? "pinned to " + what : "no longer pinned";
    out_.Write(Wrapped("", DescribeLayer(c), ", ", 4));
    out_.Write(Wrapped(
        "  ",
        absl::StrCat(Name(c.layer.pass), " ", what, " on ",
                     DescribeSetup(pin.key().device(), pin.key().cudnn()),
                     pin.reason().empty() ? "" : ": ", pin.reason()),
        " ", 4));
  }

 private:
  static Record Row(const Case& c, const v1::Pin& pin) {
    Record record = {
        {"gpu", pin.key().device().name()},
        {"cudnn", FormatCudnn(pin.key().cudnn())},
        {"choice",
         TextCell(FormatChoice(c.problem.pass(), pin.candidate().choice()))},
        {"time_us", TimeCell(pin.candidate())},
        {"reason", TextCell(pin.reason())}};
    std::ranges::move(RewriteRecord(pin.rewrite()), std::back_inserter(record));
    return CaseRecord(c, std::move(record));
  }

  Console& out_;
  std::optional<RecordWriter> records_;
};

// `text` is a plain kernel or a rewrite as explain prints it, or its place.
absl::StatusOr<v1::Choice> FindChoice(const v1::Entry& entry,
                                      absl::string_view text) {
  std::vector<std::string> offered;
  for (const v1::Candidate& candidate : PlacedCandidates(entry)) {
    const std::string place = absl::StrCat(offered.size() + 1);
    const std::string name =
        FormatChoice(entry.key().problem().pass(), candidate.choice());
    if (text == place || absl::EqualsIgnoreCase(text, name))
      return candidate.choice();
    offered.push_back(place + " " + name);
  }
  if (offered.empty()) {
    return absl::NotFoundError(
        "no kernel has been verified for this case; tune it first");
  }
  return absl::InvalidArgumentError(
      absl::StrCat("--choice: ", Quoted(text),
                   " is not among the verified kernels, which are ",
                   absl::StrJoin(offered, "; ")));
}

absl::Status ListPins(const Globals& globals, Console& out) {
  ASSIGN_OR_RETURN(
      const std::unique_ptr<CacheAccess> cache_access,
      CacheAccess::Open(globals, "", CacheAccess::Use::kRead, out));
  PinWriter writer(globals.format, out);
  if (cache_access == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const v1::ListRulesResponse rules, cache_access->Rules());
  for (const v1::Pin& pin : rules.pins())
    writer.Write(ToCase(pin.key().problem()), pin);
  out.Summary(Counted(rules.pins_size(), "pin", "pins") + " in " +
              cache_access->path());
  return absl::OkStatus();
}

v1::SetPinRequest PinRequest(const TunerClient& tuner, const Case& c) {
  v1::SetPinRequest request;
  *request.mutable_problem() = c.problem;
  *request.mutable_cudnn() = tuner.caller.cudnn().version();
  return request;
}

absl::Status RemovePins(const TunerClient& tuner, absl::Span<const Case> cases,
                        PinWriter& writer) {
  bool any = false;
  for (const Case& c : cases) {
    v1::SetPinRequest request = PinRequest(tuner, c);
    request.set_remove(true);
    const absl::Status status =
        tuner.daemon.connection->SetPin(request, kCallTimeout).status();
    if (absl::IsNotFound(status)) continue;
    RETURN_IF_ERROR(status);
    v1::Pin gone;
    *gone.mutable_key()->mutable_device() = tuner.daemon.status.device();
    *gone.mutable_key()->mutable_cudnn() = request.cudnn();
    writer.Write(c, gone);
    any = true;
  }
  if (any) return absl::OkStatus();
  return absl::NotFoundError("there is no such pin; see tunerctl pin --list");
}

class PinCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    cases_.Declare(flags);
    cudnn_.Declare(flags);
    flags.Text("--choice", "NAME|PLACE", choice_,
               "As explain prints it. Default: what query gives now");
    flags.Text("--reason", "TEXT", reason_, "Why, for people");
    flags.Switch("--list", list_, "Show the pins");
    flags.Switch("--remove", remove_, "Free the cases");
    return {"pin",
            "Fix which kernel a case gets",
            {"pin examples/resnet50.csv --reason 'release 1.4'",
             "pin layer.csv --pass wgrad --choice 2", "pin layer.csv --remove",
             "pin --list"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    const bool sets = !choice_.empty() || !reason_.empty();
    if (list_) {
      if (sets || remove_ || cases_.given() || cudnn_.given()) {
        return absl::InvalidArgumentError(
            "--list shows every pin, and takes no case or other flag");
      }
      RETURN_IF_ERROR(ListPins(globals, out));
      return Exit::kDone;
    }
    if (remove_ && sets) {
      return absl::InvalidArgumentError(
          "--remove does not go with --choice or --reason");
    }
    ASSIGN_OR_RETURN(const std::vector<Case> cases, cases_.Load(out));
    if (!choice_.empty() && cases.size() > 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("--choice is for one case, not ", cases.size(),
                       "; give one shape and --pass"));
    }
    ASSIGN_OR_RETURN(const TunerClient tuner,
                     ConnectTuner(globals, cudnn_, out));
    PinWriter writer(globals.format, out);
    RETURN_IF_ERROR(remove_ ? RemovePins(tuner, cases, writer)
                            : SetPins(tuner, cases, writer));
    return Exit::kDone;
  }

 private:
  // One for each case, or an error before anything is pinned.
  absl::StatusOr<std::vector<v1::Choice>> Choices(
      const TunerClient& tuner, absl::Span<const Case> cases) const {
    std::vector<v1::Choice> choices;
    if (!choice_.empty()) {
      ASSIGN_OR_RETURN(const v1::Entry entry,
                       FetchEntry(tuner, cases.front().problem));
      ASSIGN_OR_RETURN(choices.emplace_back(), FindChoice(entry, choice_));
      return choices;
    }
    ASSIGN_OR_RETURN(const std::vector<Answer> answers,
                     DecideAll(tuner, {}, cases));
    for (size_t i = 0; i < cases.size(); ++i) {
      const v1::Decision& decision = answers[i].decision;
      if (!decision.has_pick()) {
        return absl::NotFoundError(absl::StrCat(
            "nothing was pinned, because ", Name(cases[i].layer.pass), " of ",
            DescribeLayer(cases[i]),
            " has no kernel: ", WhyUnanswered(decision)));
      }
      choices.push_back(Served(decision).choice());
    }
    return choices;
  }

  absl::Status SetPins(const TunerClient& tuner, absl::Span<const Case> cases,
                       PinWriter& writer) const {
    ASSIGN_OR_RETURN(const std::vector<v1::Choice> choices,
                     Choices(tuner, cases));
    for (size_t i = 0; i < cases.size(); ++i) {
      v1::SetPinRequest request = PinRequest(tuner, cases[i]);
      *request.mutable_choice() = choices[i];
      request.set_reason(ValidUtf8(reason_));
      ASSIGN_OR_RETURN(const v1::SetPinResponse response,
                       tuner.daemon.connection->SetPin(request, kCallTimeout));
      writer.Write(cases[i], response.pin());
    }
    return absl::OkStatus();
  }

  CaseFlags cases_;
  CudnnChoice cudnn_;
  std::string choice_;
  std::string reason_;
  bool list_ = false;
  bool remove_ = false;
};

}  // namespace

std::unique_ptr<Command> MakePinCommand() {
  return std::make_unique<PinCommand>();
}

}  // namespace tunerd::ctl
