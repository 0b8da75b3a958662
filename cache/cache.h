#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/clock.h"
#include "cache/sqlite/spool.h"
#include "conv/decision.h"
#include "tunerd/v1/admin.pb.h"
#include "tunerd/v1/entry.pb.h"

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
    // A daemon's: creates, migrates, and sets a corrupt file aside.
    kOwn,
    // A tool's: the file must exist; corruption is DataLoss.
    kWrite,
    // The same, and changes nothing on the disk.
    kRead,
  };

  struct Options {
    Access access = Access::kOwn;
    // Above this size, Put evicts: quick entries that were seldom used first,
    // and never one that is pinned.
    uint64_t max_bytes = uint64_t{4} << 30;
    // How long a write waits for the lock. Once one has waited in vain, the
    // next ones wait only briefly.
    absl::Duration lock_timeout = absl::Seconds(5);
    const Clock* clock = &Clock::Wall();
  };

  struct Page {
    std::vector<v1::Entry> entries;
    int64_t next = 0;  // The cursor of the next page; 0 after the last.
  };

  struct Usage {
    v1::Key key;
    uint64_t hits = 0;
  };

  // FailedPrecondition, with the cure and the file untouched, if it is of a
  // newer schema, is not tunerd's, or is on a network file system.
  static absl::StatusOr<std::unique_ptr<Cache>> Open(const std::string& path,
                                                     const Options& options);

  ~Cache();

  const std::string& path() const;

  // What the owner should know now, such as that a file was set aside.
  std::vector<std::string> Warnings() const;

  // All that answering one query needs, from one snapshot. DataLoss if the
  // key's entry cannot be parsed, which a Put mends.
  using Found = Knowledge;
  absl::StatusOr<Found> Find(const v1::Key& key);

  // The keys stored for this device and problem under any cuDNN and either
  // API: what a miss can point to.
  absl::StatusOr<std::vector<v1::Key>> Relatives(const v1::Key& key);

  absl::StatusOr<std::vector<v1::Plan>> Plans(const v1::Key& key);

  // Replaces the key's entry and plans, and ends any claim on it, in one
  // commit. The key keeps its place in listings and its count of hits.
  absl::Status Put(const v1::Entry& entry, absl::Span<const v1::Plan> plans);

  // Puts each entry, with no plans, in one commit: all of them or none.
  absl::Status PutAll(absl::Span<const v1::Entry> entries);

  // Put, unless the key has come to hold another entry than `replaced`. Says
  // whether it did.
  absl::StatusOr<bool> Adopt(const v1::Entry& entry,
                             absl::Span<const v1::Plan> plans,
                             const std::optional<v1::Entry>& replaced);

  // Visits the lines of an export, all from one snapshot: the entries, in the
  // order of List, and the pins that match any of `filters`, and every denial.
  // What is damaged is left out, with a warning.
  absl::Status Export(absl::Span<const v1::Filter> filters,
                      ExportVisitor visit);

  // Stores a whole export in one commit, or nothing. An entry replaces only one
  // that was measured less well; pins and denials replace their like.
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
  // another owner's claim has not expired.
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

  // What a worker once found out about this machine, such as a GPU's model, so
  // that a restarted daemon needs none, and a daemon's other notes. Clear
  // leaves these.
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
