#include <set>

#include "base/proto_time.h"
#include "conv/choice.h"
#include "conv/knobs.h"
#include "conv/recipe.h"
#include "rewrite/proposals.h"
#include "tests/tuner/sweep_fixture.h"

namespace tunerd {
namespace {

using ::testing::Each;
using ::testing::IsEmpty;
using ::testing::Property;

// ResNet's stem, whose plain kernel takes 900 us.
class RewriteSearch : public SweepFixture {
 protected:
  RewriteSearch() {
    *key_.mutable_problem() = CanonicalProblem(
        "pass: PASS_FWD dtype: DATA_TYPE_BF16 layout: LAYOUT_NHWC stride: 2 "
        "x { dims: [128, 3, 224, 224] } w { dims: [64, 3, 7, 7] } "
        "pad_before: 3");
    proposals_ = rewrite::Propose(key_.device(), key_.problem());
    AddEngine(900);
    gpu_.inner_kernels = [this](const v1::Recipe& recipe) {
      const auto it = inner_.find(RecipeKey(recipe));
      return it != inner_.end() ? it->second
                                : std::vector<FakeKernel>{Inner(0, 2000)};
    };
  }

  static FakeKernel Inner(int64_t engine, double time_us) {
    return {EngineChoice(engine, {{2, 1}}), time_us, 0,
            NotesOf("tensor_core: true")};
  }

  // Adds a kernel to the proposal at `place`.
  FakeKernel& AddRewrite(size_t place, double time_us) {
    auto& kernels = inner_[RecipeKey(proposals_.at(place).recipe)];
    return kernels.emplace_back(Inner(std::ssize(kernels), time_us));
  }

  static std::vector<double> Times(const v1::Entry& entry) {
    std::vector<double> times;
    for (const v1::Candidate& rewrite : entry.rewrites()) {
      times.push_back(std::round(rewrite.timing().time_us()));
    }
    return times;
  }

  size_t RecipesListed() const {
    std::set<std::string> recipes;
    for (const worker::Step& step : gpu_.steps) {
      if (step.list().has_recipe())
        recipes.insert(RecipeKey(step.list().recipe()));
    }
    return recipes.size();
  }

  std::vector<rewrite::Proposal> proposals_;
  std::map<std::string, std::vector<FakeKernel>> inner_;
};

TEST_F(RewriteSearch, StoresTheFastestBesideARankingThatStaysPlain) {
  AddRewrite(0, 500);
  AddRewrite(2, 400);
  AddRewrite(2, 300);
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Times(entry), std::vector<double>{300});
  EXPECT_THAT(entry.rewrites(0).choice().rewrite().recipe(),
              EqualsProto(proposals_[2].recipe));
  EXPECT_TRUE(entry.rewrites(0).has_check());
  EXPECT_TRUE(entry.rewrites_searched());
  ASSERT_EQ(entry.ranking_size(), 1);
  EXPECT_EQ(Pick(entry), "e0");
}

TEST_F(RewriteSearch, QuickTriesAFewRecipesAndOnlyWhereItExpectsAGain) {
  AddRewrite(kQuickEffort.max_recipes, 300);
  EXPECT_THAT(SweepEntry().rewrites(), IsEmpty());
  EXPECT_EQ(RecipesListed(), kQuickEffort.max_recipes);

  gpu_.steps.clear();
  AddRewrite(0, proposals_[0].expected_us);
  EXPECT_EQ(SweepEntry().rewrites_size(), 1);
  EXPECT_EQ(RecipesListed(), 1);

  gpu_.steps.clear();
  gpu_.kernels[0].time_us = proposals_[0].expected_us;
  EXPECT_TRUE(SweepEntry().rewrites_searched());
  EXPECT_EQ(RecipesListed(), 0);
}

TEST_F(RewriteSearch, QuickTriesOtherEnginesForTheLeadingRecipeAlone) {
  for (const double time_us : {500, 510, 520, 450}) AddRewrite(0, time_us);
  for (const double time_us : {400, 410, 420, 350}) AddRewrite(1, time_us);
  EXPECT_EQ(Times(SweepEntry()), std::vector<double>{350});
  const v1::Recipe& behind = proposals_[0].recipe;
  EXPECT_EQ(gpu_.Runs(RewriteOf(behind, Inner(3, 0).choice)), 0);
}

TEST_F(RewriteSearch, IsTimedBesideThePlainKernelOnlyUntilTheAnswerIsClear) {
  options_.effort = v1::EFFORT_DEEP;
  const auto paired_steps = [this] {
    gpu_.steps.clear();
    SweepEntry();
    return std::ranges::count_if(gpu_.steps, [](const worker::Step& step) {
      return step.time().choices_size() == 2 &&
             IsRewrite(step.time().choices(0)) !=
                 IsRewrite(step.time().choices(1));
    });
  };
  FakeKernel& rewrite = AddRewrite(0, 800);
  EXPECT_EQ(paired_steps(), 1);
  rewrite.time_us = 0.97 * 900;
  EXPECT_GT(paired_steps(), 4);
}

TEST_F(RewriteSearch, DeepTriesMoreAndAQuickSweepKeepsWhatItFound) {
  AddRewrite(kQuickEffort.max_recipes + 3, 300);
  options_.incumbent = Sweep(gpu_, key_, {.effort = v1::EFFORT_DEEP})->entry;
  EXPECT_EQ(Times(*options_.incumbent), std::vector<double>{300});
  EXPECT_EQ(Times(SweepEntry()), std::vector<double>{300});
}

TEST_F(RewriteSearch, CannotUseUpTheTimeForModeBsListIfThatIsAskedFor) {
  AddRewrite(0, 300);
  for (const int tile : {1, 2, 3}) {
    gpu_.kernels.push_back({.choice = EngineChoice(7, {{2, tile}}),
                            .time_us = 1000 - 150.0 * tile,
                            .list = worker::List::SOURCE_HEURISTIC_B});
  }
  options_ = {.effort = v1::EFFORT_DEEP, .budget = absl::Milliseconds(1)};
  EXPECT_NEAR(SweepEntry().ranking(0).timing().time_us(), 850, 1);
  options_.tries_all_of_mode_b = true;
  EXPECT_NEAR(SweepEntry().ranking(0).timing().time_us(), 550, 1);
}

TEST_F(RewriteSearch, DeepSearchesTheInnerKnobsWithinItsBudget) {
  AddRewrite(1, 600);
  for (int engine = 10; engine < 200; ++engine) {
    worker::Offer& offer = gpu_.engines.emplace_back(Parse<worker::Offer>(
        absl::StrCat("knobs { type: ", kKnobSplitK, " min: 1 max: 512 }")));
    *offer.mutable_choice() = EngineChoice(engine);
  }
  gpu_.model = [](const v1::Choice& choice) {
    const bool best = IsRewrite(choice) && KernelNumber(choice) == 10;
    const auto split = static_cast<double>(EngineOf(choice).knobs(0).value());
    return FakeKernel{.time_us = (best ? 200 : 1000) +
                                 100 * std::abs(std::log2(split / 16))};
  };
  options_ = {.effort = v1::EFFORT_DEEP, .budget = absl::Seconds(2)};
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Times(entry), std::vector<double>{200});
  EXPECT_GT(FromProto(entry.sweep_time()), absl::Seconds(1.5));
  EXPECT_LT(FromProto(entry.sweep_time()), absl::Seconds(2.5));
}

TEST_F(RewriteSearch, ATieGoesToThePlainKernelAndHostTimeCounts) {
  FakeKernel& rewrite = AddRewrite(0, 890);
  EXPECT_THAT(SweepEntry().rewrites(), IsEmpty());
  rewrite.time_us = 850;
  EXPECT_EQ(Times(SweepEntry()), std::vector<double>{850});
  rewrite.host_us = 90;
  EXPECT_THAT(SweepEntry().rewrites(), IsEmpty());
}

TEST_F(RewriteSearch, AFaultyRewriteIsRejectedAndNeverRunAgain) {
  FakeKernel& faulty = AddRewrite(0, 300);
  AddRewrite(1, 400);
  const v1::Choice choice = RewriteOf(proposals_[0].recipe, faulty.choice);
  for (const auto& [fault, cause] :
       {std::pair(Fault::kWrongBorder, v1::Failure::CAUSE_WRONG_RESULT),
        std::pair(Fault::kOverrun, v1::Failure::CAUSE_OVERRUN),
        std::pair(Fault::kNotRepeatable, v1::Failure::CAUSE_NOT_REPEATABLE),
        std::pair(Fault::kCrash, v1::Failure::CAUSE_CRASH)}) {
    faulty.fault = fault;
    options_.incumbent.reset();
    options_.incumbent = SweepEntry();
    const int runs = gpu_.Runs(choice);
    for (const v1::Entry& entry : {*options_.incumbent, SweepEntry()}) {
      EXPECT_EQ(Times(entry), std::vector<double>{400}) << cause;
      EXPECT_THAT(entry.failures(), IsEmpty());
      ASSERT_EQ(entry.rewrite_failures_size(), 1) << cause;
      EXPECT_EQ(entry.rewrite_failures(0).cause(), cause);
    }
    EXPECT_EQ(gpu_.Runs(choice), runs) << cause;
  }
}

TEST_F(RewriteSearch, RewritesThatAllCrashLeaveThePlainRanking) {
  gpu_.inner_kernels = [](const v1::Recipe&) {
    std::vector<FakeKernel> kernels;
    for (int engine = 0; engine < 20; ++engine) {
      kernels.push_back(Inner(engine, 300));
      kernels.back().fault = Fault::kCrash;
    }
    return kernels;
  };
  for (const v1::Effort effort : {v1::EFFORT_QUICK, v1::EFFORT_DEEP}) {
    options_.effort = effort;
    const v1::Entry entry = SweepEntry();
    EXPECT_EQ(Pick(entry), "e0");
    EXPECT_THAT(entry.rewrites(), IsEmpty());
  }
}

TEST_F(RewriteSearch, KeepsOneForEachClassAndAPlainKernelToCarryIt) {
  AddRewrite(0, 300).notes.set_nondeterministic(true);
  AddRewrite(1, 400);
  EXPECT_EQ(Times(SweepEntry()), std::vector<double>{400});

  AddEngine(5000).notes.set_nondeterministic(true);
  const v1::Entry entry = SweepEntry();
  EXPECT_EQ(Times(entry), (std::vector<double>{300, 400}));
  ASSERT_EQ(entry.ranking_size(), 2);
  EXPECT_TRUE(CanCarry(entry.ranking(1), entry.rewrites(0)));
  EXPECT_THAT(entry.ranking(), Each(Property(&v1::Candidate::has_check, true)));
}

TEST_F(RewriteSearch, ASlowCarrierIsRunOnlyForARewriteThatIsAhead) {
  options_.wants_small_workspaces = false;
  AddEngine(100'000).notes.set_nondeterministic(true);
  FakeKernel& rewrite = AddRewrite(0, 1800);
  rewrite.notes.set_nondeterministic(true);
  EXPECT_THAT(SweepEntry().rewrites(), IsEmpty());
  EXPECT_EQ(gpu_.Runs(EngineChoice(1)), 0);
  rewrite.time_us = 300;
  EXPECT_EQ(Times(SweepEntry()), std::vector<double>{300});
}

TEST_F(RewriteSearch, NeitherADeniedNorACompiledInnerEngineRuns) {
  AddRewrite(0, 600);
  AddRewrite(0, 300);
  AddRewrite(0, 200).notes.set_runtime_compiled(true);
  options_.denials = {
      Parse<v1::Denial>("api: API_GRAPH pass: PASS_FWD kernel: 1")};
  EXPECT_EQ(Times(SweepEntry()), std::vector<double>{600});
}

TEST_F(RewriteSearch, OneThatLackedMemoryMakesTheEntryProvisional) {
  AddRewrite(0, 300).workspace_bytes = uint64_t{8} << 30;
  gpu_.free_bytes = uint64_t{4} << 30;
  for (const v1::Effort effort : {v1::EFFORT_QUICK, v1::EFFORT_DEEP}) {
    options_.effort = effort;
    EXPECT_EQ(SweepEntry().provisional(), v1::PROVISIONAL_MEMORY) << effort;
  }
}

TEST_F(RewriteSearch, ADeepEntryFromBeforeRewritesDoesNotPassOnItsEffort) {
  options_.incumbent = Sweep(gpu_, key_, {.effort = v1::EFFORT_DEEP})->entry;
  EXPECT_EQ(SweepEntry().effort(), v1::EFFORT_DEEP);
  options_.incumbent->clear_rewrites_searched();
  EXPECT_EQ(SweepEntry().effort(), v1::EFFORT_QUICK);
}

}  // namespace
}  // namespace tunerd
