#include "tests/tuner/sweep_fixture.h"
#include "tuner/measure/trial.h"

namespace tunerd {
namespace {

class QuickSweep : public SweepFixture {};

TEST_F(QuickSweep, PicksTheFastestAndKeepsTheHeuristicsPickAsTheBaseline) {
  AddEngine(800);
  AddEngine(100);
  AddEngine(300);
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "e1");
  EXPECT_EQ(entry.ranking(0).timing().time_us(), 100);
  EXPECT_EQ(entry.baseline().choice().engine().index(), 0);
  EXPECT_NEAR(entry.baseline().timing().time_us(), 800, 30);
  EXPECT_EQ(entry.provisional(), v1::PROVISIONAL_UNSPECIFIED);
  for (const v1::Candidate& served : entry.ranking()) {
    EXPECT_TRUE(served.check().repeated());
  }
}

TEST_F(QuickSweep, AnswersEveryConstraintFromOneRanking) {
  constexpr uint64_t kFiveGib = uint64_t{5} << 30;
  gpu_.kernels = {{EngineChoice(0), 100, kFiveGib,
                   NotesOf("tf32: true nondeterministic: true")},
                  {EngineChoice(1), 200, 1000, NotesOf("tf32: true")},
                  {EngineChoice(2), 300, 10, NotesOf("nondeterministic: true")},
                  {EngineChoice(3), 400, 500},
                  {.choice = EngineChoice(4),
                   .time_us = 9000,
                   .list = worker::List::SOURCE_FALLBACK}};
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "e0");
  EXPECT_EQ(entry.ranking(0).workspace_bytes(), kFiveGib);
  EXPECT_EQ(Pick(entry, "deterministic: true"), "e1");
  EXPECT_EQ(Pick(entry, "max_workspace_bytes: 4294967296"), "e1");
  EXPECT_EQ(Pick(entry, "no_tf32: true"), "e2");
  EXPECT_EQ(Pick(entry, "no_tf32: true deterministic: true"), "e3");
  EXPECT_EQ(Pick(entry, "max_workspace_bytes: 0"), "e4");
}

TEST_F(QuickSweep, TriesTheFirstTenAndThenOneSettingOfEachOtherEngine) {
  for (int i = 0; i < 12; ++i)
    gpu_.kernels.push_back({EngineChoice(7, {{2, i}}), 500});
  for (int i = 0; i < 2; ++i)
    gpu_.kernels.push_back({EngineChoice(8, {{2, i}}), 100});
  EXPECT_EQ(Pick(SweepEntry()), "e8 2=0");
  EXPECT_GT(gpu_.Runs(EngineChoice(7, {{2, 9}})), 0);
  EXPECT_EQ(gpu_.Runs(EngineChoice(7, {{2, 10}})), 0);
  EXPECT_EQ(gpu_.Runs(EngineChoice(8, {{2, 1}})), 0);
}

TEST_F(QuickSweep, AsksTheOtherListsIfTheHeuristicsIsEmpty) {
  AddEngine(700).list = worker::List::SOURCE_FALLBACK;
  AddEngine(100).list = worker::List::SOURCE_HEURISTIC_B;
  *gpu_.kernels[1].choice.mutable_engine()->add_knobs() = {};
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "e1 0=0");
  EXPECT_THAT(entry.baseline().choice(), EqualsProto(EngineChoice(0)));
}

TEST_F(QuickSweep, RunsTheNaiveKernelOnlyIfNoOtherFitsEveryQuery) {
  for (int i = 0; i < 10; ++i)
    gpu_.kernels.push_back({EngineChoice(7, {{2, i}}), 100, 16});
  gpu_.kernels.push_back({EngineChoice(0), 1e5});
  SweepEntry();
  EXPECT_EQ(gpu_.Runs(EngineChoice(0)), 0);
  for (int i = 0; i < 10; ++i) gpu_.kernels[i].workspace_bytes = 1 << 30;
  EXPECT_EQ(Pick(SweepEntry(), "max_workspace_bytes: 0"), "e0");
}

TEST_F(QuickSweep, DropsAHopelessKernelAfterOneRun) {
  AddEngine(100);
  AddEngine(5000);
  SweepEntry();
  EXPECT_EQ(gpu_.Runs(EngineChoice(1)), 1);
}

TEST_F(QuickSweep, CompilesAnEngineOnlyIfItLeadsTheListAndThenKeepsItsPlan) {
  AddEngine(100).notes = NotesOf("runtime_compiled: true");
  AddEngine(50).notes = NotesOf("runtime_compiled: true");
  AddEngine(200);
  ASSERT_OK_AND_ASSIGN(const SweepResult result, Sweep(gpu_, key_, options_));
  EXPECT_EQ(gpu_.Runs(EngineChoice(1)), 0);
  ASSERT_EQ(result.plans.size(), 1);
  EXPECT_THAT(result.plans[0].choice(), EqualsProto(EngineChoice(0)));
}

TEST_F(QuickSweep, RunsNoEngineThatDownConvertsOrIsDenied) {
  AddEngine(10).notes = NotesOf("down_converts: true");
  AddEngine(20);
  AddEngine(100);
  options_.denials = {
      Parse<v1::Denial>("api: API_GRAPH pass: PASS_FWD kernel: 1")};
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "e2");
  EXPECT_EQ(entry.candidates_run(), 1);
}

TEST_F(QuickSweep, SeparatesKernelsFivePercentApartThroughNoiseAndDrift) {
  gpu_.noise = 0.02;
  gpu_.slowdown_per_second = 5;
  for (int i = 0; i < 8; ++i) AddEngine(i == 5 ? 100 : 105 + i);
  for (int sweep = 0; sweep < 20; ++sweep) {
    FakeGpu gpu = gpu_;
    gpu.Seed(sweep);
    EXPECT_EQ(Pick(Sweep(gpu, key_, options_)->entry), "e5") << sweep;
  }
}

TEST_F(QuickSweep, CountsSlowRunsThatKeepComingBack) {
  AddEngine(66).slow_every = 5;
  AddEngine(67);
  EXPECT_EQ(Pick(SweepEntry()), "e1");
}

TEST_F(QuickSweep, GivesNoTimeAwayForAFewBytesOfWorkspace) {
  AddEngine(100).workspace_bytes = (64 << 20) + 128;
  AddEngine(100.5).workspace_bytes = 64 << 20;
  EXPECT_EQ(Pick(SweepEntry()), "e0");
}

TEST_F(QuickSweep, StopsTimingSoonerWhenTheSamplesAreSteady) {
  AddEngine(100);
  AddEngine(101);
  const int steady = SweepEntry().ranking(0).timing().samples();
  gpu_.noise = 0.05;
  EXPECT_GT(SweepEntry().ranking(0).timing().samples(), 2 * steady);
}

TEST_F(QuickSweep, DiscardsAsManyRunsAsTheWarmUpSays) {
  AddEngine(100).notes = NotesOf("nondeterministic: true");
  options_.warmup = 7;
  const int samples = SweepEntry().ranking(0).timing().samples();
  EXPECT_EQ(gpu_.Runs(EngineChoice(0)), 7 + samples);
}

TEST_F(QuickSweep, BreaksATieByIncumbentThenDeterminismThenWorkspace) {
  gpu_.kernels = {
      {EngineChoice(0), 100.0, 0, NotesOf("nondeterministic: true")},
      {EngineChoice(1), 100.2, 2000},
      {EngineChoice(2), 100.4, 1000}};
  EXPECT_EQ(Pick(SweepEntry()), "e2");

  gpu_.kernels[0].time_us = 90;
  options_.incumbent = SweepEntry();
  gpu_.kernels[0].time_us = 100.8;
  EXPECT_EQ(Pick(SweepEntry()), "e0");
  gpu_.kernels[0].time_us = 103;
  EXPECT_EQ(Pick(SweepEntry()), "e2");
}

TEST_F(QuickSweep, AKernelThatWouldKeepTheGpuWaitingForTheHostLoses) {
  AddEngine(330).host_us = 730;
  AddEngine(336);
  EXPECT_EQ(Pick(SweepEntry()), "e1");
  gpu_.kernels[1].time_us = 500;
  EXPECT_EQ(Pick(SweepEntry()), "e1");

  gpu_.kernels[1].time_us = 800;
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "e0");
  EXPECT_EQ(entry.ranking(0).timing().time_us(), 330);
  EXPECT_EQ(entry.ranking(0).timing().host_us(), 730);
}

TEST_F(QuickSweep, HostTimeThatTheKernelHidesLosesOnlyOnASmallMargin) {
  AddEngine(1000).host_us = 900;
  AddEngine(1020);
  EXPECT_EQ(Pick(SweepEntry()), "e1");
  gpu_.kernels[1].time_us = 1050;
  EXPECT_EQ(Pick(SweepEntry()), "e0");
}

TEST_F(QuickSweep, OrdinaryHostTimeDoesNotReorderShortKernels) {
  AddEngine(12).host_us = 15;
  AddEngine(10).host_us = 60;
  EXPECT_EQ(Pick(SweepEntry()), "e1");
}

TEST(Typical, IgnoresAHiccupButNotOneSlowRunInFour) {
  EXPECT_EQ(Typical({100, 5000, 100}), 100);
  std::vector<double> runs(32, 100);
  runs[0] = runs[1] = 5000;
  EXPECT_EQ(Typical(runs), 100);
  std::fill_n(runs.begin(), 8, 128);
  EXPECT_EQ(Typical(runs), 106);
}

class LegacySweep : public SweepFixture {
 protected:
  LegacySweep() { key_.mutable_problem()->set_api(v1::API_LEGACY); }
};

TEST_F(LegacySweep, TimesWhatFindExFindsUnderEachMathType) {
  gpu_.kernels = {{AlgorithmChoice(0), 300, 0, NotesOf("tf32: true")},
                  {AlgorithmChoice(1), 100, 0, NotesOf("tf32: true")},
                  {AlgorithmChoice(0, v1::MATH_TYPE_FMA), 900},
                  {AlgorithmChoice(6, v1::MATH_TYPE_FMA), 400}};
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "a1 default");
  EXPECT_EQ(Pick(entry, "no_tf32: true"), "a6 fma");
  EXPECT_THAT(entry.baseline().choice(), EqualsProto(AlgorithmChoice(0)));
}

TEST_F(LegacySweep, TimesTheAlgorithmsSinglyIfFindExDies) {
  gpu_.kernels = {{AlgorithmChoice(0), 300},
                  {.choice = AlgorithmChoice(1), .fault = Fault::kHang},
                  {AlgorithmChoice(2), 100}};
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "a2 default");
  ASSERT_EQ(entry.failures_size(), 1);
  EXPECT_EQ(entry.failures(0).cause(), v1::Failure::CAUSE_HANG);
}

TEST_F(LegacySweep, OffersF32ArithmeticInPlaceOfF16OnlyToWhoAllowsIt) {
  key_.mutable_problem()->set_dtype(v1::DATA_TYPE_F16);
  key_.mutable_problem()->set_compute_type(v1::DATA_TYPE_F16);
  gpu_.kernels = {{AlgorithmChoice(1), 100}};
  EXPECT_EQ(Pick(SweepEntry()), "none");

  gpu_.kernels.push_back({AlgorithmChoice(1), 150});
  gpu_.kernels[1].choice.set_compute_type(v1::DATA_TYPE_F16);
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Pick(entry), "f16 a1 default");
  EXPECT_EQ(Pick(entry, "allow_f32_compute: true"), "a1 default");
}

}  // namespace
}  // namespace tunerd
