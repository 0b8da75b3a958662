#include "conv/problem.h"

#include "conv/choice.h"
#include "conv/key.h"
#include "conv/names.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;

constexpr char kForward[] = "pass: PASS_FWD dtype: DATA_TYPE_F16 ";

v1::Problem Forward(const std::string& text) {
  return CanonicalProblem(kForward + text);
}

TEST(Canonicalize, FillsInWhatIsLeftOut) {
  EXPECT_THAT(
      Forward("layout: LAYOUT_NHWC x { dims: [2, 8, 10, 12] alignment: 32 } "
              "w { dims: [6, 4, 3, 3] } stride: 2 pad_before: [1, 0]"),
      EqualsProto(Parse<v1::Problem>(
          "api: API_GRAPH pass: PASS_FWD dtype: DATA_TYPE_F16 "
          "compute_type: DATA_TYPE_F32 mode: MODE_CROSS_CORRELATION layout: "
          "LAYOUT_NHWC "
          "x { dims: [2, 8, 10, 12] strides: [960, 1, 96, 8] alignment: 16 } "
          "w { dims: [6, 4, 3, 3] strides: [36, 1, 12, 4] alignment: 16 } "
          "y { dims: [2, 6, 5, 5] strides: [150, 1, 30, 6] alignment: 16 } "
          "pad_before: [1, 0] pad_after: [1, 0] stride: [2, 2] dilation: [1, "
          "1] groups: 2")));
}

TEST(Canonicalize, GivesA1dProblemAHeightOfOne) {
  const v1::Problem p =
      Forward("x { dims: [2, 8, 50] } w { dims: [6, 8, 3] } dilation: 2");
  EXPECT_THAT(p.x().dims(), ElementsAre(2, 8, 1, 50));
  EXPECT_THAT(p.x().strides(), ElementsAre(400, 50, 50, 1));
  EXPECT_THAT(p.dilation(), ElementsAre(1, 2));
}

TEST(Canonicalize, DerivesTheLayoutFromTheStrides) {
  const auto layout = [](const std::string& x, const std::string& rest) {
    return Forward("x { dims: [2, 3, 4, 5] " + x +
                   " } w { dims: [6, 3, 1, 1] } " + rest)
        .layout();
  };
  EXPECT_EQ(layout("strides: [60, 1, 15, 3]", "y { strides: [120, 1, 30, 6] }"),
            v1::LAYOUT_NHWC);
  EXPECT_EQ(layout("strides: [60, 1, 15, 3]", ""), v1::LAYOUT_STRIDED);
  EXPECT_EQ(layout("strides: [64, 20, 5, 1]", ""), v1::LAYOUT_STRIDED);
}

TEST(Canonicalize, NamesTheFieldThatIsBad) {
  const std::string x = "x { dims: [2, 8, 10, 10] } ";
  const std::string w = "w { dims: [6, 8, 3, 3] } ";
  const std::pair<std::string, const char*> cases[] = {
      {w + "x { dims: [0, 8, 10, 10] }", "x.dims: must be at least 1, not 0"},
      {x + "w { dims: [6, 8, -3, 3] }", "w.dims: must be at least 1, not -3"},
      {w + "x { dims: [2, 8] }", "x.dims: needs"},
      {x + "w { dims: [6, 8, 3] }", "w.dims: has 3 values"},
      {x + "w { dims: [6, 2, 3, 3] } groups: 4", "groups: 4 does not divide"},
      {x + "w { dims: [6, 3, 3, 3] }", "w.dims: has 3 input channels"},
      {x + w + "groups: -1", "groups:"},
      {x + w + "dilation: 5", "w.dims: the kernel spans 11"},
      {x + w + "stride: 0", "stride: must be at least 1"},
      {x + w + "stride: [1, 1, 1]", "stride: has 3 values"},
      {x + w + "pad_after: -1", "pad_after: must be at least 0"},
      {x + w + "pad_before: 9223372036854775807",
       "pad_before: must be at most"},
      {x + w + "y { dims: [2, 6, 9, 9] }",
       "y.dims: is 2x6x9x9, but the other fields give 2x6x8x8"},
      {w + "x { dims: [2000000000, 8, 2000000000, 2000000000] }",
       "x.dims: overflow"},
      {x + w + "y { strides: [9223372036854775807, 64, 8, 1] }",
       "y.strides: overflow"},
      {x + w + "y { strides: [384, 64, 4, 1] }",
       "y.strides: make elements overlap"},
      {x + w + "y { strides: [0, 64, 8, 1] }", "y.strides: must be at least 1"},
      {x + w + "y { alignment: 12 }", "y.alignment:"},
      {x + w + "layout: LAYOUT_STRIDED", "x.strides: are required"},
      {x + w + "compute_type: DATA_TYPE_BF16", "compute_type:"},
      {x + w + "api: 7", "api: unknown value 7"},
      {x + w + "mode: -1", "mode: unknown value -1"}};
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(Canonicalize(Parse<v1::Problem>(kForward + text)),
                Fails(absl::StatusCode::kInvalidArgument, message));
  }
  EXPECT_THAT(Canonicalize({}),
              Fails(absl::StatusCode::kInvalidArgument, "pass: is required"));
}

TEST(InOtherLayout, RepacksAllTensorsUnlessThatChangesNothing) {
  const auto problem = [](const std::string& layout, int channels) {
    return *Canonicalize(Parse<v1::Problem>(
        absl::StrCat("pass: PASS_FWD dtype: DATA_TYPE_F16 layout: ", layout,
                     " x { dims: [2, ", channels, ", 9, 9] } w { dims: [",
                     channels, ", ", channels, ", 3, 3] }")));
  };
  const v1::Problem first = problem("LAYOUT_NCHW", 8);
  const v1::Problem last = problem("LAYOUT_NHWC", 8);
  EXPECT_THAT(InOtherLayout(first), testing::Optional(EqualsProto(last)));
  EXPECT_THAT(InOtherLayout(last), testing::Optional(EqualsProto(first)));
  EXPECT_FALSE(InOtherLayout(problem("LAYOUT_NCHW", 1)).has_value());
}

TEST(Sizes, PassTwoToTheThirtyTwo) {
  const v1::Problem p =
      Forward("x { dims: [4, 512, 2048, 2048] } w { dims: [1, 512, 1, 1] }");
  EXPECT_EQ(Elements(p.x()), int64_t{1} << 33);
  EXPECT_EQ(TensorBytes(p), (int64_t{1} << 34) + 1024 + (1 << 25));
  EXPECT_EQ(Flops(p), 0x1p34);
}

// Caches hold these texts, so a change here orphans their entries.
TEST(Keys, KeepTheirReleasedForm) {
  EXPECT_EQ(ProblemKey(SampleProblem()),
            "graph fwd f32/f32 cross_correlation 8x16x14x14:3136,196,14,1@16 "
            "32x16x3x3:144,9,3,1@16 8x32x14x14:6272,196,14,1@16 p1,1/1,1 s1,1 "
            "d1,1 g1");
  EXPECT_EQ(
      ChoiceKey(Parse<v1::Choice>("compute_type: DATA_TYPE_F32 engine { index: "
                                  "28 knobs { type: 2 value: -1 } }")),
      "f32 e28 2=-1");
}

TEST(Names, AreWhatUsersKnowFromCudnn) {
  const auto choice = Parse<v1::Choice>(
      "compute_type: DATA_TYPE_F16 algorithm { id: 3 math_type: "
      "MATH_TYPE_TENSOR_OP }");
  EXPECT_EQ(FormatChoice(v1::PASS_DGRAD, choice), "FFT_TILING/tensor_op/f16");
  EXPECT_EQ(FormatChoice(v1::PASS_WGRAD, choice), "ALGO_3/tensor_op/f16");
  EXPECT_EQ(FormatCudnn(Parse<v1::CudnnVersion>("version: 91002")), "9.10.2");
  EXPECT_EQ(Name(v1::Failure::CAUSE_WRONG_RESULT), "wrong_result");
  EXPECT_EQ(Name(static_cast<v1::Pass>(99)), "");
}

}  // namespace
}  // namespace tunerd
