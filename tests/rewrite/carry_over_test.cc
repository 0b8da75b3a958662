#include "rewrite/carry_over.h"

#include <cstdint>

#include "rewrite/lowering.h"
#include "tests/rewrite/problems.h"
#include "tests/support/support.h"

namespace tunerd::rewrite {
namespace {

v1::Problem NarrowLayer(v1::Layout layout, int64_t batch, int64_t width) {
  return MakeProblem(v1::PASS_FWD, v1::DATA_TYPE_F16, layout,
                     {batch, 4, 32, width}, {4, 4, 3, 3}, 1, 1);
}

v1::Recipe FoldWidthBy4() {
  v1::Recipe recipe = PlainRecipe(2);
  recipe.mutable_axes(1)->set_kind(v1::Recipe::Axis::KIND_FOLD);
  recipe.mutable_axes(1)->set_fold(4);
  return recipe;
}

bool FoldCarries(v1::Layout layout, int64_t tuned, int64_t wanted) {
  return CarriesOver(FoldWidthBy4(), NarrowLayer(layout, 8, tuned),
                     NarrowLayer(layout, 8, wanted));
}

TEST(CarryOverTest, ARewriteThatCopiesAnywayCarriesToAnyWidth) {
  EXPECT_TRUE(FoldCarries(v1::LAYOUT_NCHW, 64, 68));
  EXPECT_TRUE(FoldCarries(v1::LAYOUT_NCHW, 64, 67));
}

TEST(CarryOverTest, ARewriteStaysBehindWhereAViewWouldBecomeACopy) {
  EXPECT_TRUE(FoldCarries(v1::LAYOUT_NHWC, 64, 68));
  EXPECT_FALSE(FoldCarries(v1::LAYOUT_NHWC, 64, 67));
  EXPECT_TRUE(FoldCarries(v1::LAYOUT_NHWC, 67, 64));
}

TEST(CarryOverTest, ARewriteStaysBehindWhereItsInnerProblemPassesTwoToThe31) {
  // Padding doubles the channels, so an inner sample has 2^15 bytes.
  const auto layer = [](int64_t batch) {
    return NarrowLayer(v1::LAYOUT_NCHW, batch, 64);
  };
  EXPECT_TRUE(CarriesOver(PlainRecipe(2), layer(60000), layer(65535)));
  ASSERT_OK(Lower(layer(65536), PlainRecipe(2)));
  EXPECT_FALSE(CarriesOver(PlainRecipe(2), layer(60000), layer(65536)));
}

TEST(CarryOverTest, AnEntryKeepsOnlyTheRewritesThatApplyAtTheNewSize) {
  v1::Entry entry;
  *entry.mutable_key()->mutable_problem() = NarrowLayer(v1::LAYOUT_NHWC, 8, 64);
  for (const v1::Recipe& recipe :
       {FoldWidthBy4(), PlainRecipe(3), PlainRecipe(2)}) {
    *entry.add_rewrites()
         ->mutable_choice()
         ->mutable_rewrite()
         ->mutable_recipe() = recipe;
  }
  const v1::Candidate last = entry.rewrites(2);
  KeepRewritesFor(NarrowLayer(v1::LAYOUT_NHWC, 8, 67), entry);
  EXPECT_THAT(entry.rewrites(), testing::ElementsAre(EqualsProto(last)));
}

}  // namespace
}  // namespace tunerd::rewrite
