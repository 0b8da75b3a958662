#include "client/job/wait_ledger.h"

#include "tests/support/support.h"

namespace tunerd {
namespace {

TEST(WaitLedger, CountsOnceWhatProcessesWaitedSideBySide) {
  const TempDir job;
  WaitLedger first(job.path());
  WaitLedger second(job.path());
  const auto at = absl::FromUnixSeconds;
  first.Charge(at(8), at(9));
  first.Charge(at(2), at(3));
  second.Charge(at(0), at(10));
  second.Charge(at(20), at(22));
  first.Charge(at(21), at(25));
  EXPECT_EQ(first.Spent(), absl::Seconds(15));
  EXPECT_EQ(second.Spent(), absl::Seconds(15));
}

TEST(WaitLedger, KeepsItsOwnCountWhereTheFolderIsGone) {
  WaitLedger ledger(TempDir().path());
  ledger.Charge(absl::FromUnixSeconds(1), absl::FromUnixSeconds(4));
  EXPECT_EQ(ledger.Spent(), absl::Seconds(3));
}

}  // namespace
}  // namespace tunerd
