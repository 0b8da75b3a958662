// tunerctl clear: deletes entries.

#include "base/text.h"
#include "cache/remote/tier.h"
#include "client/ctl/access/cache_access.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/filter_flags.h"
#include "client/ctl/output/records.h"
#include "host/environment.h"
#include "host/paths.h"

namespace tunerd::ctl {
namespace {

// Uses the shared tier that a daemon started in this environment would use.
absl::StatusOr<v1::ClearResponse> ClearWithoutDaemon(
    const v1::ClearRequest& request, CacheAccess* cache_access) {
  const std::string url = RemoteFromEnvironment();
  const auto tier = remote::Tier::Open(
      {url, EnvironmentValue("TUNERD_REMOTE_PASSWORD_FILE")});
  v1::ClearResponse response;
  if (tier.ok()) response.set_remote(url);
  if (request.shared()) {
    if (url.empty()) {
      return absl::InvalidArgumentError(
          "--shared: without a daemon, TUNERD_REMOTE must name the shared "
          "tier");
    }
    RETURN_IF_ERROR(tier.status());
    ASSIGN_OR_RETURN(const uint64_t shared, (*tier)->Clear(request));
    response.set_shared_entries(shared);
  }
  if (cache_access == nullptr) return response;
  ASSIGN_OR_RETURN(const uint64_t entries, cache_access->Clear(request));
  response.set_entries(entries);
  return response;
}

class ClearCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    flags.Switch("--all", all_, "Every entry, in place of filters");
    flags.Switch("--dry-run", dry_run_, "Count, and delete nothing");
    flags.Switch("--shared", shared_, "From the shared tier too");
    flags.Switch("--rules", rules_,
                 "Also the pins that match and, with --all, the denials");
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
    // The flag would look like a filter, yet every other GPU's entries would be
    // deleted too.
    if (!globals.device.empty()) {
      return absl::InvalidArgumentError(
          "all devices share one cache, so --device does not narrow what is "
          "cleared; select by --gpu");
    }
    ASSIGN_OR_RETURN(
        const std::unique_ptr<CacheAccess> cache_access,
        CacheAccess::Open(globals, db_, CacheAccess::Use::kChange, out));
    ASSIGN_OR_RETURN(const v1::ClearResponse done,
                     Clear(globals, cache_access.get()));
    if (globals.format != Format::kTable) {
      const Record record = {
          {"db", cache_access ? cache_access->path() : Cell()},
          {"entries", done.entries()},
          {"dry_run", dry_run_},
          {"shared_entries", shared_ ? done.shared_entries() : Cell()}};
      RecordWriter(globals.format, record, out).Write(record);
    } else {
      if (cache_access != nullptr)
        out.Write(Line(done.entries(), cache_access->path()));
      if (shared_) out.Write(Line(done.shared_entries(), done.remote()));
    }
    if (!shared_ && !done.remote().empty()) {
      out.Note(absl::StrCat("Entries that are also in ", done.remote(),
                            " come back when they are next asked for; to clear "
                            "them for every machine, add --shared"));
    }
    return Exit::kDone;
  }

 private:
  std::string Line(uint64_t count, const std::string& place) const {
    return absl::StrCat(dry_run_ ? "Would clear " : "Cleared ",
                        Counted(count, "entry", "entries"), " from ",
                        Printable(place), "\n");
  }

  // `cache_access` is null if there is no cache yet.
  absl::StatusOr<v1::ClearResponse> Clear(const Globals& globals,
                                          CacheAccess* cache_access) const {
    std::optional<ConnectedDaemon> daemon;
    if (cache_access != nullptr) {
      ASSIGN_OR_RETURN(daemon,
                       DaemonOfCache(globals, db_, cache_access->path()));
    }
    v1::ClearResponse total;
    for (const v1::Filter& filter : filters_.Filters()) {
      v1::ClearRequest request;
      *request.mutable_filter() = filter;
      request.set_all(all_);
      request.set_dry_run(dry_run_);
      request.set_rules(rules_);
      request.set_shared(shared_);
      // Deleting gigabytes takes a while.
      ASSIGN_OR_RETURN(
          const v1::ClearResponse done,
          daemon ? daemon->connection->Clear(request, absl::Minutes(10))
                 : ClearWithoutDaemon(request, cache_access));
      total.set_entries(total.entries() + done.entries());
      total.set_shared_entries(total.shared_entries() + done.shared_entries());
      total.set_remote(done.remote());
    }
    return total;
  }

  bool shared_ = false;
  bool rules_ = false;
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
