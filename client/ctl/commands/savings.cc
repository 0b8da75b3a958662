// tunerctl savings: the GPU time that jobs have saved, by day and by layer.

#include "conv/savings.h"

#include "base/units.h"
#include "client/ctl/access/cache_access.h"
#include "client/ctl/command.h"
#include "client/ctl/output/records.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/output/text_table.h"

namespace tunerd::ctl {
namespace {

// So that the tables of a month fit one screen.
constexpr int kLayersInTable = 10;

std::string SecondsText(double seconds) { return TimeText(1e6 * seconds); }

std::vector<std::string> SavingCells(const v1::Saving& saving) {
  const double served = saving.served_seconds();
  return {
      SecondsText(SavedSeconds(saving)),
      SecondsText(saving.heuristic_seconds()), SecondsText(served),
      RatioText(served > 0 ? std::optional(saving.heuristic_seconds() / served)
                           : std::nullopt),
      saving.label().empty() ? "other layers" : saving.label()};
}

TextTable SavingsTable(const char* of_what) {
  return {">>>><", {"SAVED", "HEURISTIC", "SERVED", "GAIN", of_what}};
}

void WriteSavingsTables(const v1::ListSavingsResponse& savings, Console& out) {
  TextTable days = SavingsTable("DAY (UTC)");
  for (const v1::Saving& day : savings.days()) days.AddRow(SavingCells(day));

  TextTable layers = SavingsTable("LAYER");
  FirstLayers shown(kLayersInTable);
  for (const v1::Saving& layer : savings.layers()) shown.Add(layer);
  for (const v1::Saving& layer : shown.Rows())
    layers.AddRow(SavingCells(layer));
  out.Write(days.Text() + "\n" + layers.Text());
}

Record SavingRecord(const char* by, const v1::Saving& saving) {
  return {{"by", std::string(by)},
          {"label", TextCell(saving.label())},
          {"served_s", saving.served_seconds()},
          {"heuristic_s", saving.heuristic_seconds()},
          {"saved_s", SavedSeconds(saving)}};
}

void WriteSavingsRecords(const v1::ListSavingsResponse& savings, Format format,
                         Console& out) {
  RecordWriter writer(format, SavingRecord("day", {}), out);
  for (const v1::Saving& day : savings.days()) {
    writer.Write(SavingRecord("day", day));
  }
  for (const v1::Saving& layer : savings.layers()) {
    writer.Write(SavingRecord("layer", layer));
  }
}

class SavingsCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    flags.Parsed("--since", "AGE", since_, ParseTime,
                 "Such as 12h or 7d, in whole days. Default: 30d");
    DeclareDb(flags, db_);
    return {"savings",
            "Add up the GPU time that your jobs have saved",
            {"savings --since 7d", "savings --format csv"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    ASSIGN_OR_RETURN(
        const std::unique_ptr<CacheAccess> cache_access,
        CacheAccess::Open(globals, db_, CacheAccess::Use::kRead, out));
    v1::ListSavingsRequest request = RecentSavings(since_);
    if (!db_.empty()) request.clear_user();
    v1::ListSavingsResponse savings;
    if (cache_access != nullptr) {
      ASSIGN_OR_RETURN(savings, cache_access->Savings(request));
    }
    if (globals.format != Format::kTable) {
      WriteSavingsRecords(savings, globals.format, out);
    } else if (!savings.days().empty()) {
      WriteSavingsTables(savings, out);
    }

    double saved = 0;
    for (const v1::Saving& day : savings.days()) saved += SavedSeconds(day);
    out.Summary(
        savings.days().empty()
            ? absl::StrCat("No job under `tunerctl run` has run a served "
                           "kernel since ",
                           request.first_day(),
                           ", or none in a way that is counted")
        : saved <= 0
            ? absl::StrCat("No gain since ", request.first_day(),
                           ": the heuristic's picks were as fast")
            : absl::StrCat(request.has_user() ? "Your" : "All users'",
                           " jobs saved an estimated ",
                           FormatTime(absl::Seconds(saved)),
                           " of GPU time since ", request.first_day()));
    return Exit::kDone;
  }

 private:
  absl::Duration since_ = kUsualSavingsPeriod;
  std::string db_;
};

}  // namespace

std::unique_ptr<Command> MakeSavingsCommand() {
  return std::make_unique<SavingsCommand>();
}

}  // namespace tunerd::ctl
