// Whole rewrites against the reference, element by element.
#include "rewrite/schedule.h"

#include <sys/mman.h>

#include <cmath>
#include <memory>
#include <set>
#include <vector>

#include "conv/problem.h"
#include "conv/recipe.h"
#include "gtest/gtest.h"
#include "rewrite/proposals.h"
#include "tests/rewrite/cpu_executor.h"
#include "tests/rewrite/problems.h"
#include "tests/rewrite/random_rewrites.h"

namespace tunerd::rewrite {
namespace {

// Gaps in the output must stay poisoned, and nothing else may.
testing::AssertionResult MatchesReference(const DrawnRewrite& drawn) {
  const auto& [problem, recipe, schedule] = drawn;
  const Role written = OutputRole(problem.pass());
  std::vector<HostTensor> tensors;
  Addresses addresses;
  for (const Role role : kRoles) {
    HostTensor& tensor = tensors.emplace_back(problem, role);
    if (role != written) tensor.FillRandom(role + 1);
    addresses[role] = tensor.data();
  }
  RunSchedule(schedule, addresses);
  HostTensor reference(problem, written);
  addresses[written] = reference.data();
  RunReference(problem, addresses);

  const std::vector<double> got = tensors[written].Values();
  const std::vector<double> wanted = reference.Values();
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])))
      continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i]
                                       << ", not " << wanted[i] << "\n"
                                       << problem.ShortDebugString() << "\n"
                                       << RecipeKey(recipe);
  }
  return testing::AssertionSuccess();
}

TEST(Schedule, AnyRecipeThatAppliesGivesTheReferencesResult) {
  RandomRewrites random(1);
  std::set<CopyKernel> kernels;
  std::set<Role> views;
  for (int i = 0; i < 1500; ++i) {
    const DrawnRewrite drawn = random.Next();
    ASSERT_TRUE(MatchesReference(drawn));
    const Schedule& schedule = drawn.schedule;
    for (const Schedule::Copy& copy : schedule.packs)
      kernels.insert(copy.launch.kernel);
    if (schedule.unpack) kernels.insert(schedule.unpack->launch.kernel);
    for (const Role role : kRoles) {
      if (Lower(drawn.problem, drawn.recipe)->is_view[role]) views.insert(role);
    }
  }
  EXPECT_EQ(kernels.size(),
            static_cast<size_t>(CopyKernel::kUnpackFilterF32) + 1);
  EXPECT_EQ(views.size(), std::size(kRoles));
}

TEST(Schedule, ProposedRecipesGiveTheReferencesResult) {
  RandomRewrites random(2);
  for (int checked = 0; checked < 300;) {
    const v1::Problem problem = random.NextProblem();
    if (Flops(problem) > 5e4) continue;
    const std::vector<Proposal> proposals = Propose(H100(), problem);
    const int count = static_cast<int>(proposals.size());
    for (int i = 0; i < 3 && count > 0; ++i) {
      const v1::Recipe& recipe = proposals[random.Between(0, count - 1)].recipe;
      const absl::StatusOr<Schedule> schedule =
          Schedule::Create(problem, recipe);
      ASSERT_TRUE(schedule.ok()) << schedule.status();
      if (!IsAffordable(*schedule)) continue;
      ASSERT_TRUE(MatchesReference({problem, recipe, *schedule}));
      ++checked;
    }
  }
}

TEST(Schedule, LargeFiltersArePackedInRunsOfChannels) {
  int checked = 0;
  for (const v1::Pass pass : {v1::PASS_FWD, v1::PASS_DGRAD}) {
    for (const v1::Layout layout : {v1::LAYOUT_NCHW, v1::LAYOUT_NHWC}) {
      // Six groups, of 21 input channels and 19 output channels.
      const v1::Problem problem =
          MakeProblem(pass, v1::DATA_TYPE_F32, layout, {1, 126, 1, 4},
                      {114, 21, 3, 3}, 1, 1);
      for (const Proposal& proposal : Propose(H100(), problem)) {
        const Schedule schedule =
            Schedule::Create(problem, proposal.recipe).value();
        const auto& filter =
            std::get<FilterParams>(schedule.packs.at(0).launch.params);
        if (filter.run_channels == 1 || checked++ % 5 != 0) continue;
        ASSERT_TRUE(MatchesReference({problem, proposal.recipe, schedule}));
      }
    }
  }
  EXPECT_GT(checked, 50);
}

// Address space of which only the pages that are touched take memory.
std::shared_ptr<uint16_t> SparseElements(int64_t count) {
  const size_t bytes = count * sizeof(uint16_t);
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  return {static_cast<uint16_t*>(data),
          [bytes](uint16_t* at) { munmap(at, bytes); }};
}

TEST(Schedule, CopiesReachElementsBeyondTwoToThe32) {
  constexpr uint16_t kOne = 0x3C00;
  for (const v1::Pass pass : {v1::PASS_FWD, v1::PASS_DGRAD}) {
    const v1::Problem problem =
        MakeProblem(pass, v1::DATA_TYPE_F16, v1::LAYOUT_NCHW,
                    {530, 8, 1024, 1024}, {8, 8, 1, 1}, 1, 0);
    const int64_t count = Elements(problem.x());
    ASSERT_GT(count, int64_t{1} << 32);
    for (const v1::Layout layout : {v1::LAYOUT_NHWC, v1::LAYOUT_NCHW}) {
      const absl::StatusOr<Lowering> lowering =
          Lower(problem, PlainRecipe(2, layout));
      ASSERT_TRUE(lowering.ok()) << lowering.status();
      const std::shared_ptr<uint16_t> outer = SparseElements(count);
      const std::shared_ptr<uint16_t> inner = SparseElements(count);
      ASSERT_TRUE(outer != nullptr && inner != nullptr);
      const bool packs = pass == v1::PASS_FWD;
      (packs ? outer : inner).get()[count - 1] = kOne;
      const CopyLaunch launch = PlanCopy(problem, *lowering, kX);
      RunBlock(launch, launch.blocks - 1, outer.get(), inner.get());
      EXPECT_EQ((packs ? inner : outer).get()[count - 1], kOne)
          << SymbolOf(launch.kernel);
    }
  }
}

TEST(Schedule, TheTermsOfASumMayLieFurtherApartThanTwoToThe32) {
  const v1::Problem problem =
      MakeProblem(v1::PASS_DGRAD, v1::DATA_TYPE_F16, v1::LAYOUT_NCHW,
                  {1, 1, 1, 1 << 28}, {1, 1, 1, 25}, 1, 0);
  v1::Recipe recipe = PlainRecipe(2, v1::LAYOUT_NCHW);
  recipe.set_x_multiple(1);
  recipe.set_y_multiple(1);
  recipe.mutable_axes(1)->set_kind(v1::Recipe::Axis::KIND_TAPS_TO_X);
  const absl::StatusOr<Lowering> lowering = Lower(problem, recipe);
  ASSERT_TRUE(lowering.ok()) << lowering.status();
  const std::shared_ptr<uint16_t> outer = SparseElements(1 << 28);
  const std::shared_ptr<uint16_t> inner =
      SparseElements(lowering->InnerElements(kX));
  ASSERT_TRUE(outer != nullptr && inner != nullptr);
  // Element 24 is the first tap of row 24, and the last tap of row 0.
  inner.get()[24] = inner.get()[24 * lowering->x.Rows()] = 0x3C00;  // 1
  RunBlock(PlanCopy(problem, *lowering, kX), 0, outer.get(), inner.get());
  EXPECT_EQ(outer.get()[24], 0x4000);  // 2
}

TEST(Divisor, DividesExactlyUpToTheLargestIndex) {
  RandomRewrites random(3);
  for (int i = 0; i < 20'000; ++i) {
    const uint32_t by = random.Between(1, INT32_MAX >> random.Between(0, 30));
    const uint32_t near = INT32_MAX / by * by;
    for (const uint32_t n :
         {0U, by - 1, by, near - 1, near, uint32_t{INT32_MAX}}) {
      ASSERT_EQ(Divisor(by).Floor(n), n / by) << n << " / " << by;
    }
  }
}

}  // namespace
}  // namespace tunerd::rewrite
