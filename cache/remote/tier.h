#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/remote/circuit_breaker.h"
#include "cache/remote/size_list.h"
#include "cache/tables/columns.h"
#include "tunerd/v1/admin.pb.h"

namespace tunerd::remote {

// The shared tier: entries that machines share through Redis or a folder. Each
// entry is stored in the export format, and is checked when it is read.
//
// A key has a name for each format, because releases of format 1 overwrite what
// they cannot read. This release writes one name, and reads the older ones too.
//
// Thread-safe, and no call waits for long.
class Tier {
 public:
  struct Options {
    std::string url;
    std::string password_file;
    absl::Duration timeout = absl::Milliseconds(1500);  // Of one step.
    const Clock* clock = &Clock::Steady();
  };

  struct Shared {
    v1::Entry entry;
    std::vector<v1::Plan> plans;
  };

  // Which entry wins if two were measured equally well.
  enum class Tie { kFirstPublished, kNewcomer };

  // Whether the published entry wins against a newcomer.
  static bool Stays(const v1::Entry& published, const v1::Entry& newcomer,
                    Tie tie);

  // Checks the options. Does not connect yet.
  static absl::StatusOr<std::unique_ptr<Tier>> Open(const Options& options);

  const std::string& url() const { return url_; }

  // Empty if there is none, or none that passes the checks.
  absl::StatusOr<std::optional<Shared>> Fetch(const v1::Key& key);

  // Publishes `ours`, unless the tier holds a better entry, and returns the one
  // of the two to serve. An entry that is provisional or has no kernel is never
  // published, because it reflects the state of one machine. Nothing is
  // published over an entry of a newer format.
  absl::StatusOr<Shared> Offer(const Shared& ours, Tie tie);

  // The published sizes of the key's layer. Some may have been cleared since.
  absl::StatusOr<SizeList> FetchSizes(const v1::Key& key);
  // Adds the entry that Offer returned to those, if it was published.
  absl::Status ListSize(const v1::Entry& entry);

  // Takes or renews this object's right to sweep `key`. False while another's
  // has not expired.
  absl::StatusOr<bool> Lease(const v1::Key& key, absl::Duration ttl);
  absl::Status Release(const v1::Key& key);

  // Deletes the entries that match, in every format, and returns the number of
  // their keys. Only a request for all matches an entry that cannot be read.
  absl::StatusOr<uint64_t> Clear(const v1::ClearRequest& request);

  // Steps that failed, and entries that failed their checks.
  uint64_t failures() const;
  uint64_t rejections() const;
  std::vector<std::string> Warnings() const;

 private:
  // What the tier holds for one key.
  struct Published {
    std::optional<std::string> bytes;  // Under the name that is written.
    std::optional<Shared> best;        // Of all its names.
  };

  Tier(const Options& options, std::unique_ptr<Backend> backend);

  absl::StatusOr<Published> Read(const v1::Key& key);
  void CountUnreadable(const std::string& bytes, const absl::Status& why);
  absl::StatusOr<uint64_t> Remove(const Condition& condition, bool dry_run);

  const std::string url_;
  const std::string owner_;
  CircuitBreaker breaker_;

  mutable absl::Mutex mutex_;
  uint64_t rejections_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status last_rejection_ ABSL_GUARDED_BY(mutex_);
  uint64_t too_new_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tunerd::remote
