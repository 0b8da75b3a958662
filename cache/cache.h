#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/clock.h"
#include "cache/tables/rows.h"
#include "cache/tables/spool.h"
#include "conv/key_state.h"
#include "tunerd/v1/admin.pb.h"
#include "tunerd/v1/entry.pb.h"
#include "tunerd/v1/savings.pb.h"

namespace tunerd {

// The machine's entries, in one SQLite file that all its daemons share.
//
// Thread-safe, and reads never wait for writes. A write that returns OK is on
// the disk. A write fails with ResourceExhausted on a full disk,
// PermissionDenied on a read-only one, and DeadlineExceeded if another process
// holds the write lock for too long; reads go on working in each case. Absence
// is an empty optional, never an error. Keys hold canonical problems.
class Cache {
 public:
  enum class Access {
    // For a daemon: creates the file, migrates it, and sets it aside if
    // corrupt.
    kOwn,
    // For a tool: the file must exist, and corruption is DataLoss.
    kWrite,
    // Like kWrite, but changes nothing on the disk.
    kRead,
  };

  struct Options {
    Access access = Access::kOwn;
    // Above this size Put evicts entries, starting with quick ones that were
    // seldom used. It never evicts a pinned entry.
    uint64_t max_bytes = uint64_t{4} << 30;
    // How long a write waits for the lock. After a timeout, writes wait only
    // briefly until one succeeds.
    absl::Duration lock_timeout = absl::Seconds(5);
    const Clock* clock = &Clock::Wall();
  };

  using Page = EntryPage;
  using Usage = EntryUsage;

  // FailedPrecondition if the file has a newer schema, is not tunerd's, or is
  // on a network file system. The file is then untouched, and the message says
  // what to do.
  static absl::StatusOr<std::unique_ptr<Cache>> Open(const std::string& path,
                                                     const Options& options);

  ~Cache();

  const std::string& path() const;

  // What the owner should know now, such as that a file was set aside.
  std::vector<std::string> Warnings() const;

  // Reads the key's entry, pin and denials from one snapshot. An entry that
  // cannot be parsed shows as KeyState::damage; a Put replaces it.
  absl::StatusOr<KeyState> Find(const v1::Key& key);

  // Like Find. If the key has no entry, it also looks up KeyState::nearest, as
  // far as conv/nearest.h goes. That stays empty while any entry is unindexed.
  absl::StatusOr<KeyState> FindOrNearest(const v1::Key& key);

  // Indexes a few thousand of the entries that earlier releases have written,
  // if there are any. A daemon's Open does this once.
  absl::Status IndexSizes();

  // The keys stored for this device and problem under any cuDNN and either API,
  // and then the one that differs only in layout. A miss mentions them.
  absl::StatusOr<std::vector<v1::Key>> Relatives(const v1::Key& key);

  absl::StatusOr<std::vector<v1::Plan>> Plans(const v1::Key& key);

  // Replaces the key's entry and plans, and ends any claim on it, in one
  // commit. The key keeps its place in listings and its count of hits.
  absl::Status Put(const v1::Entry& entry, absl::Span<const v1::Plan> plans);

  // Puts each entry, with no plans, in one commit: all of them or none.
  absl::Status PutAll(absl::Span<const v1::Entry> entries);

  // Like Put, but does nothing and returns false if the key now holds an entry
  // other than `replaced`.
  absl::StatusOr<bool> Adopt(const v1::Entry& entry,
                             absl::Span<const v1::Plan> plans,
                             const std::optional<v1::Entry>& replaced);

  // Visits the lines of an export, all from one snapshot: the entries, in the
  // order of List, and the pins that match any of `filters`, and every denial.
  // What is damaged is left out, with a warning.
  absl::Status Export(absl::Span<const v1::Filter> filters,
                      ExportVisitor visit);

  // Stores a whole export in one commit, or nothing. An entry replaces only one
  // that was measured less well; a pin or a denial replaces the one for the
  // same key or kernel.
  absl::StatusOr<v1::ImportResponse> Import(const Spool& spool);

  // Up to `limit` matching entries after `cursor`, which starts at 0, in the
  // order in which their keys were first stored. A bad filter is
  // InvalidArgument, here and in Clear. An entry that cannot be parsed is left
  // out, with a warning.
  absl::StatusOr<Page> List(const v1::Filter& filter, int64_t cursor,
                            int limit);

  // Does what admin.proto says, and returns the number of entries.
  absl::StatusOr<uint64_t> Clear(const v1::ClearRequest& request);

  // Takes constant time.
  absl::StatusOr<uint64_t> Count();

  // Takes or renews the right to sweep `key` until `ttl` from now. False while
  // another owner's claim has not expired. One that would last more than twice
  // `ttl` dates from before the clock was set back, and counts as expired.
  absl::StatusOr<bool> Claim(const v1::Key& key, const std::string& owner,
                             absl::Duration ttl);
  // Does nothing unless the claim is `owner`'s.
  absl::Status Release(const v1::Key& key, const std::string& owner);

  // Adds hits, and marks the entries as used now. Callers batch these, since a
  // write costs many times a hit.
  absl::Status AddUsage(absl::Span<const Usage> usage);

  // The device's quick or provisional entries of `cudnns`, most used first.
  absl::StatusOr<std::vector<v1::Key>> Improvable(
      const v1::DeviceModel& device, absl::Span<const v1::CudnnVersion> cudnns,
      int limit);

  absl::StatusOr<std::vector<v1::Pin>> Pins();
  absl::Status PutPin(const v1::Pin& pin);
  absl::Status RemovePin(const v1::Key& key);  // NotFound if it has none.

  // The owner's denials. Two that differ in the reason alone are the same.
  absl::StatusOr<std::vector<v1::Denial>> Denials();
  absl::Status PutDenial(const v1::Denial& denial);
  absl::Status RemoveDenial(const v1::Denial& denial);  // NotFound if absent.

  // These do what savings.proto says, within the limits of tables/savings.h. A
  // bad request is InvalidArgument. Clear keeps the savings.
  absl::Status AddSavings(uid_t user, const v1::AddSavingsRequest& request);
  absl::StatusOr<v1::ListSavingsResponse> ListSavings(
      const v1::ListSavingsRequest& request);

  // Named values that a daemon keeps across restarts. One is the GPU's model,
  // so that a restarted daemon needs no worker to learn it. Clear keeps them.
  absl::StatusOr<std::optional<std::string>> Fact(const std::string& name);
  absl::Status PutFact(const std::string& name, const std::string& bytes);

  // Reads the whole file, which takes seconds if it is large. DataLoss says
  // what is damaged.
  absl::Status CheckIntegrity();

 private:
  class Impl;
  explicit Cache(std::unique_ptr<Impl> impl);

  const std::unique_ptr<Impl> impl_;
};

}  // namespace tunerd
