// A job's client and a real daemon agree on which keys need a sweep.

#include <string>

#include "cache/sqlite/connection.h"
#include "client/resolver/resolver.h"
#include "host/paths.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

struct IdleScriptedGpu : CallerDevice {
  absl::StatusOr<CallerIdentity> Identify() const override {
    return CallerIdentity{
        kScriptedUuid,
        Parse<v1::DeviceModel>(
            "name: 'Scripted GPU' compute_capability: 90 sm_count: 132"),
        Parse<v1::CudnnLibrary>("version {version: 91900 cuda_major: 13}")};
  }
  absl::StatusOr<SynchronizeFn> PrepareToWait() const override {
    ++waits;
    return SynchronizeFn(absl::OkStatus);
  }

  mutable int waits = 0;
};

class WaitingJobTest : public testing::Test {
 protected:
  void SetUp() override {
    machine_.MakeFolder("run/tunerd");
    ASSERT_OK(daemon_.Start({"--socket", SystemSocket(kScriptedUuid)}));
    ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  }

  v1::Decision RunJob() {
    Resolver resolver{ClientSettings()};
    return *resolver.Ask(gpu_, {{SampleProblem(1)}})[0];
  }

  TestMachine machine_;
  DaemonProcess daemon_;
  IdleScriptedGpu gpu_;
};

TEST_F(WaitingJobTest, HasAnEntryWithADeniedWinnerSweptOnce) {
  DenyEngine(daemon_, 2);
  EXPECT_THAT(RunJob(), Picks(v1::OUTCOME_SWEPT, 1));
  EXPECT_THAT(RunJob(), Picks(v1::OUTCOME_HIT, 1));
  EXPECT_EQ(gpu_.waits, 1);
}

TEST_F(WaitingJobTest, HasADamagedEntrySweptOnce) {
  daemon_.Stop();
  {
    ASSERT_OK_AND_ASSIGN(
        sql::Connection db,
        sql::Connection::Open(daemon_.db(), sql::Connection::Mode::kWrite));
    ASSERT_OK(db.Run("UPDATE entries SET entry = x'ff'"));
  }
  ASSERT_OK(daemon_.Restart());
  EXPECT_THAT(RunJob(), IsSwept());
  EXPECT_THAT(RunJob(), IsHit());
  EXPECT_EQ(gpu_.waits, 1);
}

}  // namespace
}  // namespace tunerd
