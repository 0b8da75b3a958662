// Caches hold recipes beside engines that were verified for their inner
// problems. If a value here had to change, those entries would be wrong.
#include "rewrite/lowering.h"

#include <string>

#include "absl/strings/str_join.h"
#include "conv/names.h"
#include "tests/rewrite/problems.h"
#include "tests/support/support.h"

namespace tunerd::rewrite {
namespace {

constexpr char kLast[] = " layout: LAYOUT_NHWC x_multiple: 8 y_multiple: 8";

v1::Problem Stem(v1::Pass pass) {
  return MakeProblem(pass, v1::DATA_TYPE_BF16, v1::LAYOUT_NHWC,
                     {128, 3, 224, 224}, {64, 3, 7, 7}, 2, 3);
}

// The inner problem's pass, x and w, and the tensors that need no copy.
std::string Lowered(const v1::Problem& problem, const std::string& text) {
  const auto recipe = Parse<v1::Recipe>(text);
  const absl::StatusOr<Lowering> lowering = Lower(problem, recipe);
  if (!lowering.ok()) return std::string(lowering.status().message());
  const v1::Problem inner = InnerProblem(problem, recipe, *lowering).value();
  std::string words = absl::StrCat(
      Name(inner.pass()), " ", absl::StrJoin(inner.x().dims(), "x"), " * ",
      absl::StrJoin(inner.w().dims(), "x"), ", views ");
  for (const Role role : kRoles) {
    if (lowering->is_view[role]) words += "xwy"[role];
  }
  return words;
}

TEST(Lowering, AFoldAlongTheWidthOfAChannelsLastStemCopiesOnlyTheFilter) {
  EXPECT_EQ(Lowered(Stem(v1::PASS_FWD),
                    absl::StrCat("axes {} axes { kind: KIND_FOLD fold: 4 "
                                 "zero_taps: true } merge: 1",
                                 kLast)),
            "fwd 128x24x224x28 * 256x24x7x3, views xy");
}

TEST(Lowering, TapsBecomeChannelsOfAPointwiseFilter) {
  EXPECT_EQ(Lowered(Stem(v1::PASS_WGRAD),
                    absl::StrCat("axes { kind: KIND_TAPS_TO_X } axes { kind: "
                                 "KIND_TAPS_TO_X } merge: 1",
                                 kLast)),
            "wgrad 128x152x112x112 * 64x152x1x1, views y");
}

TEST(Lowering, SpaceToDepthLetsAStridedDataGradientRunForward) {
  EXPECT_EQ(Lowered(Stem(v1::PASS_DGRAD),
                    absl::StrCat("axes { kind: KIND_FOLD fold: 1 x_shift: 3 } "
                                 "axes { kind: KIND_FOLD fold: 1 x_shift: 3 } "
                                 "merge: 1 swap: true",
                                 kLast)),
            "fwd 128x64x112x112 * 16x64x4x4, views y");
}

TEST(Lowering, MergedGroupsShareABlockDiagonalFilter) {
  const v1::Problem grouped =
      MakeProblem(v1::PASS_FWD, v1::DATA_TYPE_BF16, v1::LAYOUT_NHWC,
                  {128, 216, 28, 28}, {216, 24, 3, 3}, 1, 1);
  EXPECT_EQ(Lowered(grouped, absl::StrCat("axes {} axes {} merge: 3", kLast)),
            "fwd 128x216x28x28 * 216x72x3x3, views xy");
  EXPECT_THAT(Lowered(grouped, absl::StrCat("axes {} axes {} merge: 2", kLast)),
              testing::HasSubstr("must divide the groups"));
}

TEST(Lowering, ATensorThatIsPoorlyAlignedIsCopied) {
  v1::Problem problem =
      MakeProblem(v1::PASS_FWD, v1::DATA_TYPE_F16, v1::LAYOUT_NHWC,
                  {2, 8, 5, 5}, {8, 8, 3, 3}, 1, 1);
  problem.mutable_x()->set_alignment(4);
  EXPECT_EQ(Lowered(problem, absl::StrCat("axes {} axes {} merge: 1", kLast)),
            "fwd 2x8x5x5 * 8x8x3x3, views wy");
}

TEST(Lowering, ARecipeThatDoesNotApplyIsRefusedWithTheReason) {
  for (const auto& [axes, reason] : {
           std::pair("axes {}", "another number of axes"),
           std::pair("axes {} axes { kind: KIND_FOLD }", "no fold"),
           std::pair("axes {} axes { kind: KIND_FOLD fold: 2147483647 }",
                     "a fold"),
           std::pair("axes {} axes { kind: KIND_FOLD fold: 2 y_shift: 2 }",
                     "a shift"),
           std::pair("axes {} axes { kind: KIND_TAPS_TO_Y }", "stride is 1"),
           std::pair("axes {} axes {} swap: true", "a swap"),
           std::pair("axes {} axes {} flatten: true", "flatten"),
       }) {
    EXPECT_THAT(
        Lowered(Stem(v1::PASS_DGRAD), absl::StrCat(axes, " merge: 1", kLast)),
        testing::HasSubstr(reason));
  }
}

}  // namespace
}  // namespace tunerd::rewrite
