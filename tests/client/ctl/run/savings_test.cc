#include "client/ctl/run/savings_reporter.h"
#include "host/paths.h"
#include "tests/client/ctl/run/fixture.h"

namespace tunerd {
namespace {

class Savings : public RunJob {
 protected:
  // A case that took `served` seconds, and that `socket` answered.
  static std::string Ran(int served, int heuristic, const std::string& socket) {
    return absl::StrCat("outcome: OUTCOME_HIT served_ns: ", served,
                        "000000000 heuristic_ns: ", heuristic,
                        "000000000 socket: '", socket, "'");
  }

  // A row for the day, and one for the layer.
  Words Saved() const { return Field("saved_s", 0, {"savings"}); }
};

TEST_F(Savings, AddUpOverRunsSizesAndPassesAndOutlastTheDaemon) {
  ASSERT_OK(StartSystemDaemon());
  EXPECT_THAT(Expect(0, {"savings"}).err, testing::HasSubstr("No job under"));
  Decide(1, Ran(1, 3, system_.socket()), v1::PASS_FWD);
  Decide(2, Ran(1, 2, ""), v1::PASS_WGRAD);
  Expect(0, {"run", "--", job_});
  Expect(0, {"run", "--", job_});
  EXPECT_EQ(Saved(), (Words{"6.000", "6.000"}));
  system_.Stop();
  const ProcessOutput table = Expect(0, {"savings", "--since", "7d"});
  EXPECT_THAT(table.out,
              testing::ContainsRegex("6.00 s +10.0 s +4.00 s +2.50x .* Nx"));
  EXPECT_THAT(table.err, testing::HasSubstr("saved an estimated 6.00 s"));
  EXPECT_THAT(Expect(2, {"savings", "--since", "soon"}).err,
              testing::HasSubstr("--since"));
}

TEST_F(Savings, OfANestedRunCountOnce) {
  ASSERT_OK(StartSystemDaemon());
  Decide(1, Ran(1, 3, system_.socket()));
  Expect(0, {"run", "--", "tunerctl", "run", "--", job_});
  EXPECT_EQ(Saved(), (Words{"2.000", "2.000"}));
}

TEST_F(Savings, ReachAnOwnDaemonThatHasExitedSince) {
  Decide(1, Ran(1, 3, *UserSocket(kScriptedUuid)));
  Expect(0, {"run", "--", job_});
  EXPECT_EQ(Saved(), (Words{"2.000", "2.000"}));
}

TEST_F(Savings, ThatFindNoDaemonAreAWarningAndNoFailure) {
  Decide(1, Ran(1, 3, machine_ / "gone.sock"));
  EXPECT_THAT(Expect(0, {"run", "--", job_}).err,
              testing::HasSubstr("`tunerctl savings` may lack this run"));
  EXPECT_EQ(OwnDaemonsStarted(), 0);
}

TEST_F(Savings, OfARunningJobAreSentOnceAndWaitForAnAbsentDaemon) {
  ASSERT_OK(StartSystemDaemon());
  ctl::SavingsReporter reporter;
  const auto report = [&](int served, int heuristic) {
    auto record = Parse<job::Record>(Ran(served, heuristic, system_.socket()));
    *record.mutable_problem() = SampleProblem();
    return reporter.Report({record});
  };
  ASSERT_OK(report(1, 2));
  ASSERT_OK(report(1, 2));
  system_.Stop();
  EXPECT_THAT(report(2, 4), Fails(absl::StatusCode::kUnavailable, "listens"));
  ASSERT_OK(system_.Restart());
  ASSERT_OK(report(3, 6));
  EXPECT_EQ(Saved(), (Words{"3.000", "3.000"}));
}

}  // namespace
}  // namespace tunerd
