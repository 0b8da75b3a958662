#include "rewrite/proposals.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "conv/recipe.h"
#include "gmock/gmock.h"
#include "tests/rewrite/problems.h"
#include "tests/rewrite/random_rewrites.h"

namespace tunerd::rewrite {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// In words, the few that a quick sweep would try.
std::vector<std::string> FirstProposals(v1::Pass pass, v1::Layout layout,
                                        const std::vector<int64_t>& x,
                                        const std::vector<int64_t>& w,
                                        int stride, int pad) {
  std::vector<std::string> words;
  for (const Proposal& proposal : Propose(
           H100(),
           MakeProblem(pass, v1::DATA_TYPE_BF16, layout, x, w, stride, pad))) {
    if (words.size() < 4) words.push_back(FormatRecipe(proposal.recipe));
  }
  return words;
}

TEST(Proposals, FoldAStem) {
  for (const v1::Pass pass : {v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD}) {
    EXPECT_THAT(FirstProposals(pass, v1::LAYOUT_NHWC, {128, 3, 224, 224},
                               {64, 3, 7, 7}, 2, 3),
                Contains(HasSubstr("fold")));
  }
}

TEST(Proposals, MergeNarrowGroups) {
  for (const v1::Pass pass : {v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD}) {
    EXPECT_THAT(FirstProposals(pass, v1::LAYOUT_NHWC, {128, 216, 28, 28},
                               {216, 24, 3, 3}, 1, 1),
                Contains(testing::StartsWith("merge 9 groups")));
  }
}

TEST(Proposals, TurnTheTapsOfALongFilterOnOneChannelIntoChannels) {
  EXPECT_THAT(FirstProposals(v1::PASS_FWD, v1::LAYOUT_NCHW, {32, 1, 16000},
                             {128, 1, 15}, 1, 7),
              Contains(HasSubstr("taps")));
}

TEST(Proposals, LeaveOutASwapThatGivesTheSameInnerProblem) {
  const v1::Problem problem =
      MakeProblem(v1::PASS_WGRAD, v1::DATA_TYPE_F32, v1::LAYOUT_NCHW,
                  {32, 64, 56, 56}, {64, 64, 3, 3}, 1, 1);
  std::vector<std::string> recipes;
  for (const Proposal& proposal : Propose(H100(), problem)) {
    recipes.push_back(FormatRecipe(proposal.recipe));
  }
  EXPECT_EQ(std::ranges::count(recipes, "channels last"), 1);
  EXPECT_EQ(std::ranges::count(recipes, "channels last, swapped"), 0);
}

TEST(Proposals, LeaveAloneWhatSuitsTheTensorCoresOrHasNoRewrites) {
  EXPECT_THAT(FirstProposals(v1::PASS_FWD, v1::LAYOUT_NHWC, {128, 512, 14, 14},
                             {512, 512, 3, 3}, 1, 1),
              IsEmpty());
  v1::Problem legacy =
      MakeProblem(v1::PASS_FWD, v1::DATA_TYPE_F32, v1::LAYOUT_NCHW,
                  {8, 3, 32, 32}, {8, 3, 3, 3}, 1, 1);
  legacy.set_api(v1::API_LEGACY);
  EXPECT_THAT(Propose(H100(), legacy), IsEmpty());
}

TEST(Proposals, AreDistinctAndInOrderOnAnyProblem) {
  RandomRewrites random(4);
  for (int i = 0; i < 100; ++i) {
    const std::vector<Proposal> proposals =
        Propose(H100(), random.NextProblem());
    EXPECT_TRUE(std::ranges::is_sorted(proposals, {}, &Proposal::score));
    std::set<std::string> keys;
    for (const Proposal& proposal : proposals) {
      EXPECT_TRUE(keys.insert(RecipeKey(proposal.recipe)).second);
      EXPECT_GT(proposal.expected_us, 0);
    }
  }
}

}  // namespace
}  // namespace tunerd::rewrite
