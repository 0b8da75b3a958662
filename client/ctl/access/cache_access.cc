#include "client/ctl/access/cache_access.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "cache/cache.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/access/entries.h"
#include "conv/savings.h"
#include "host/files.h"
#include "host/paths.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {
namespace {

using Visitor = std::function<bool(const v1::Entry&)>;

class FileAccess : public CacheAccess {
 public:
  FileAccess(std::unique_ptr<Cache> cache, Console& out)
      : cache_(std::move(cache)), out_(out) {}

  const std::string& path() const override { return cache_->path(); }

  absl::Status ForEach(const v1::Filter& filter,
                       const Visitor& visit) override {
    Cache::Page page;
    do {
      ASSIGN_OR_RETURN(page, cache_->List(filter, page.next, kPageEntries));
    } while (std::ranges::all_of(page.entries, visit) && page.next != 0);
    for (const std::string& warning : cache_->Warnings()) {
      out_.Note("warning: " + warning);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<v1::ListRulesResponse> Rules() override {
    ASSIGN_OR_RETURN(const std::vector<v1::Pin> pins, cache_->Pins());
    ASSIGN_OR_RETURN(const std::vector<v1::Denial> denials, cache_->Denials());
    v1::ListRulesResponse rules;
    rules.mutable_pins()->Assign(pins.begin(), pins.end());
    rules.mutable_denials()->Assign(denials.begin(), denials.end());
    return rules;
  }

  absl::Status SetDenial(const v1::SetDenialRequest& request) override {
    return request.remove() ? cache_->RemoveDenial(request.denial())
                            : cache_->PutDenial(request.denial());
  }

  absl::StatusOr<v1::ListSavingsResponse> Savings(
      const v1::ListSavingsRequest& request) override {
    return cache_->ListSavings(request);
  }

  absl::StatusOr<uint64_t> Clear(const v1::ClearRequest& request) override {
    return cache_->Clear(request);
  }

 private:
  const std::unique_ptr<Cache> cache_;
  Console& out_;
};

class DaemonAccess : public CacheAccess {
 public:
  explicit DaemonAccess(ConnectedDaemon daemon) : daemon_(std::move(daemon)) {}

  const std::string& path() const override { return daemon_.status.db_path(); }

  absl::Status ForEach(const v1::Filter& filter,
                       const Visitor& visit) override {
    return ForEachEntry(daemon_, filter, visit);
  }

  absl::StatusOr<v1::ListRulesResponse> Rules() override {
    return daemon_.connection->ListRules(kCallTimeout);
  }

  absl::Status SetDenial(const v1::SetDenialRequest& request) override {
    return daemon_.connection->SetDenial(request, kCallTimeout);
  }

  absl::StatusOr<v1::ListSavingsResponse> Savings(
      const v1::ListSavingsRequest& request) override {
    return daemon_.connection->ListSavings(request, kCallTimeout);
  }

  absl::StatusOr<uint64_t> Clear(const v1::ClearRequest& request) override {
    // Deleting gigabytes takes a while.
    ASSIGN_OR_RETURN(const v1::ClearResponse response,
                     daemon_.connection->Clear(request, absl::Minutes(10)));
    return response.entries();
  }

 private:
  const ConnectedDaemon daemon_;
};

// The system's cache or the user's, and a daemon that serves it, if one runs.
struct CacheLocation {
  std::string path;
  std::optional<ConnectedDaemon> daemon;

  bool exists() const { return daemon || PathExists(path); }
};

absl::StatusOr<CacheLocation> FindCacheLocation(Globals globals, bool system) {
  globals.system = system;
  globals.user = !system;
  CacheLocation location = {SystemDb()};
  if (!system) {
    ASSIGN_OR_RETURN(const UserDbChoice choice, OwnDb());
    location.path = choice.path;
  }
  ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints,
                   FindEndpoints(globals));
  for (const Endpoint& endpoint : endpoints) {
    if (!IsListening(endpoint.socket)) continue;
    absl::StatusOr<ConnectedDaemon> daemon = ConnectDaemon(endpoint.socket);
    // A system daemon may be configured with any file. A user's daemon with a
    // different file was started under another TUNERD_DB, and is skipped.
    if (daemon.ok() && (system || Canonical(daemon->status.db_path()) ==
                                      Canonical(location.path))) {
      location.path = daemon->status.db_path();
      location.daemon = *std::move(daemon);
      break;
    }
  }
  return location;
}

absl::StatusOr<CacheLocation> ChooseCacheLocation(const Globals& globals,
                                                  CacheAccess::Use use,
                                                  Console& out) {
  if (globals.system || globals.user || !DbFromEnvironment().empty()) {
    return FindCacheLocation(globals, globals.system);
  }
  ASSIGN_OR_RETURN(CacheLocation system, FindCacheLocation(globals, true));
  ASSIGN_OR_RETURN(CacheLocation own, FindCacheLocation(globals, false));
  bool use_system = geteuid() == 0;
  if (use == CacheAccess::Use::kRead) {
    use_system = system.daemon || (system.exists() && !own.exists());
  } else if (use == CacheAccess::Use::kAdd) {
    // Without a service, as in a container, root's jobs read root's own cache.
    use_system &= system.exists();
  }
  CacheLocation& chosen = use_system ? system : own;
  const CacheLocation& other = use_system ? own : system;
  if (other.exists()) {
    const std::string hint = absl::StrCat(
        use_system ? "your own cache, " : "the system's cache, ", other.path,
        use_system ? ", add --user" : ", add --system");
    if (!chosen.exists()) {
      return absl::NotFoundError(
          absl::StrCat("there is no cache at ", chosen.path, "; for ", hint));
    }
    out.Note("For " + hint);
  }
  return std::move(chosen);
}

}  // namespace

absl::StatusOr<std::unique_ptr<CacheAccess>> CacheAccess::Open(
    const Globals& globals, const std::string& db, Use use, Console& out) {
  CacheLocation location;
  if (!db.empty()) {
    if (globals.names_daemon) {
      return absl::InvalidArgumentError(
          "--db names the cache, so it does not go with --socket, --device, "
          "--system or --user");
    }
    if (!PathExists(db)) {
      return absl::InvalidArgumentError("--db: there is no file " + db);
    }
    location.path = db;
  } else if (!globals.socket.empty()) {
    ASSIGN_OR_RETURN(location.daemon, ConnectDaemon(globals.socket));
  } else {
    ASSIGN_OR_RETURN(location, ChooseCacheLocation(globals, use, out));
  }
  if (!location.exists()) {
    out.Note("There is no cache yet at " + location.path);
    return std::unique_ptr<CacheAccess>();
  }
  if (location.daemon) {
    if (!globals.socket.empty() || !globals.device.empty()) {
      NoteRecording(*location.daemon, out);
    }
    return std::make_unique<DaemonAccess>(*std::move(location.daemon));
  }
  ASSIGN_OR_RETURN(
      std::unique_ptr<Cache> cache,
      Cache::Open(Absolute(location.path),
                  {.access = use == Use::kRead ? Cache::Access::kRead
                                               : Cache::Access::kWrite}));
  return std::make_unique<FileAccess>(std::move(cache), out);
}

v1::ListSavingsRequest RecentSavings(absl::Duration period) {
  v1::ListSavingsRequest request;
  request.set_first_day(
      DayOf(std::max(Clock::Wall().Now() - period, absl::UnixEpoch())));
  if (geteuid() != 0) request.set_user(geteuid());
  return request;
}

void DeclareDb(const Flags& flags, std::string& db) {
  flags.Text("--db", "FILE", db, "This cache, with no daemon (or TUNERD_DB)");
}

}  // namespace tunerd::ctl
