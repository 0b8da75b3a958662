// Chooses the cache that a command works on, and opens it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/ctl/flags/globals.h"
#include "tunerd/v1/admin.pb.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd::ctl {

// Access to a cache: through a daemon that serves it, or directly to its file.
class CacheAccess {
 public:
  enum class Use { kRead, kChange, kAdd };

  // Opens the first of these that was given: the file `db`, the cache of the
  // daemon on Globals::socket, --system, TUNERD_DB, --user.
  //
  // If none was given, `use` decides between the system's cache and the user's:
  // - kRead: the system's if its daemon runs or the user has no cache.
  // - kChange: the system's for root only.
  // - kAdd: the system's for root only, and only if it exists.
  //
  // Returns null, and tells the user, if a default cache does not exist yet.
  static absl::StatusOr<std::unique_ptr<CacheAccess>> Open(
      const Globals& globals, const std::string& db, Use use, Console& out);

  virtual ~CacheAccess() = default;

  virtual const std::string& path() const = 0;

  // Holds one page at a time, and stops when `visit` returns false.
  virtual absl::Status ForEach(
      const v1::Filter& filter,
      const std::function<bool(const v1::Entry&)>& visit) = 0;

  virtual absl::StatusOr<v1::ListRulesResponse> Rules() = 0;

  virtual absl::Status SetDenial(const v1::SetDenialRequest& request) = 0;

  virtual absl::StatusOr<v1::ListSavingsResponse> Savings(
      const v1::ListSavingsRequest& request) = 0;

  // Returns the number of entries.
  virtual absl::StatusOr<uint64_t> Clear(const v1::ClearRequest& request) = 0;
};

inline constexpr absl::Duration kUsualSavingsPeriod = absl::Hours(24 * 30);

// Asks for the days that the last `period` touches. Root gets everyone's
// savings, and any other user their own.
v1::ListSavingsRequest RecentSavings(absl::Duration period);

// Declares --db.
void DeclareDb(const Flags& flags, std::string& db);

}  // namespace tunerd::ctl
