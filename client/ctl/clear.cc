// tunerctl clear: deletes entries.

#include "client/ctl/command.h"
#include "client/ctl/filter_flags.h"
#include "client/ctl/records.h"
#include "client/ctl/store.h"
#include "conv/text.h"

namespace tunerd::ctl {
namespace {

class ClearCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    flags.Switch("--all", all_, "Every entry, in place of filters");
    flags.Switch("--dry-run", dry_run_, "Count, and delete nothing");
    DeclareDb(flags, db_);
    filters_.Declare(flags);
    return {"clear",
            "Delete entries from the cache",
            {"clear --cudnn 9.14 --dry-run", "clear --older-than 90d",
             "clear --all --user"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    if (all_ != filters_.empty()) {
      return absl::InvalidArgumentError(
          all_ ? "give either filters or --all"
               : "say what to clear: filters such as --cudnn 9.14, or --all");
    }
    // It would look like a filter, and delete every other GPU's entries too.
    if (!globals.device.empty()) {
      return absl::InvalidArgumentError(
          "all devices share one cache, so --device does not narrow what is "
          "cleared; select by --gpu");
    }
    ASSIGN_OR_RETURN(const std::unique_ptr<Store> store,
                     Store::Open(globals, db_, Store::Use::kChange, out));
    uint64_t count = 0;
    for (const v1::Filter& filter : filters_.Filters()) {
      if (store == nullptr) break;
      v1::ClearRequest request;
      *request.mutable_filter() = filter;
      request.set_all(all_);
      request.set_dry_run(dry_run_);
      ASSIGN_OR_RETURN(const uint64_t entries, store->Clear(request));
      count += entries;
    }
    if (globals.format != Format::kTable) {
      const Record record = {{"db", store ? store->path() : Cell()},
                             {"entries", count},
                             {"dry_run", dry_run_}};
      RecordWriter(globals.format, record, out).Write(record);
    } else if (store != nullptr) {
      out.Write(absl::StrCat(dry_run_ ? "Would clear " : "Cleared ",
                             Counted(count, "entry", "entries"), " from ",
                             Printable(store->path()), "\n"));
    }
    return Exit::kDone;
  }

 private:
  bool all_ = false;
  bool dry_run_ = false;
  std::string db_;
  FilterFlags filters_;
};

}  // namespace

std::unique_ptr<Command> MakeClearCommand() {
  return std::make_unique<ClearCommand>();
}

}  // namespace tunerd::ctl
