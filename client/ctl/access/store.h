// Which cache a command reads or clears, and the two ways to it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/ctl/command.h"
#include "tunerd/v1/admin.pb.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd::ctl {

// A cache, through a daemon that serves it or as a file.
class Store {
 public:
  enum class Use { kRead, kChange, kAdd };

  // Opens the first that is named of: the file `db`, the cache of the daemon on
  // Globals::socket, the system's (--system), TUNERD_DB, the user's (--user).
  // Without any of these, root changes the system's, and adds to it if it
  // exists; others their own; and everyone reads the system's if its daemon
  // runs or they have none.
  //
  // Null, with a note, if that is a default and does not exist yet.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const Globals& globals,
                                                     const std::string& db,
                                                     Use use, Console& out);

  virtual ~Store() = default;

  virtual const std::string& path() const = 0;

  // Holds one page at a time, and stops when `visit` returns false.
  virtual absl::Status ForEach(
      const v1::Filter& filter,
      const std::function<bool(const v1::Entry&)>& visit) = 0;

  virtual absl::StatusOr<v1::ListRulesResponse> Rules() = 0;

  virtual absl::Status SetDenial(const v1::SetDenialRequest& request) = 0;

  // Returns the number of entries.
  virtual absl::StatusOr<uint64_t> Clear(const v1::ClearRequest& request) = 0;
};

// Declares --db.
void DeclareDb(const Flags& flags, std::string& db);

}  // namespace tunerd::ctl
