// What the cache's tests share.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cache/cache.h"
#include "tests/support/support.h"

namespace tunerd {

inline constexpr uint64_t kFiveGiB = uint64_t{5} << 30;

// Different batch sizes give different keys.
v1::Key BatchKey(int64_t batch, v1::Api api = v1::API_GRAPH);
// Quick, with one candidate, measured at FakeClock's start.
v1::Entry BatchEntry(int64_t batch, v1::Api api = v1::API_GRAPH);
// Batch sizes `first` to `last`.
std::vector<v1::Entry> BatchEntries(int64_t first, int64_t last);
v1::Pin PinOf(const v1::Entry& entry);
v1::Plan PlanOf(const std::string& json);
v1::Denial DenialOf(int64_t kernel, v1::Pass pass = v1::PASS_FWD);

// The batch sizes of the entries that match, in the listing's order.
std::vector<int64_t> ListedBatches(Cache& cache, const v1::Filter& filter = {});

// Runs one statement as another program would, and returns each row's first
// column.
std::vector<std::string> RunSql(const std::string& path,
                                const std::string& statement);

std::string FileBytes(const std::string& path);
void OverwriteBytes(const std::string& path, int64_t offset,
                    const std::string& bytes);
// Overwrites the table's root page, in a cache that was closed cleanly.
void RuinTable(const std::string& path, const std::string& table);
// Sorted.
std::vector<std::string> FileNames(const std::string& folder);

// A path for a cache, and a clock.
class CacheFileTest : public testing::Test {
 protected:
  using Access = Cache::Access;
  using Code = absl::StatusCode;

  absl::StatusOr<std::unique_ptr<Cache>> Open(Access access = Access::kOwn);

  // Leaves a closed cache with batch sizes 1 to `count`.
  void Fill(int count);

  TempDir dir_;
  std::string path_ = dir_ / "cache.db";
  FakeClock clock_;
  Cache::Options options_ = {.clock = &clock_};
};

// The same, with a new cache open.
class OpenCacheTest : public CacheFileTest {
 protected:
  void SetUp() override { ASSERT_OK_AND_ASSIGN(cache_, Open()); }

  std::unique_ptr<Cache> cache_;
};

// Match what Cache::Find returns.
MATCHER_P(FindsEntry, entry, "") {
  *result_listener << arg.status();
  return arg.ok() && arg->entry &&
         ExplainMatchResult(EqualsProto(entry), *arg->entry, result_listener);
}
MATCHER(FindsNothing, "") {
  *result_listener << arg.status();
  return arg.ok() && !arg->entry && !arg->pin && arg->damage.ok();
}

// Matches a StatusOr whose value matches.
MATCHER_P(Yields, matcher, "") {
  *result_listener << arg.status() << " ";
  if (!arg.ok()) return false;
  *result_listener << testing::PrintToString(*arg);
  return ExplainMatchResult(matcher, *arg, result_listener);
}

}  // namespace tunerd
