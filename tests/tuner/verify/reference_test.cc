#include "tuner/verify/reference.h"

#include "tests/support/support.h"
#include "tests/tuner/verify/host_inspector.h"

namespace tunerd {
namespace {

// Computes the problem from small integers, and returns a weighted sum of the
// output.
double Checksum(const v1::Problem& problem) {
  GuardedBytes x(problem.x(), problem.dtype());
  GuardedBytes w(problem.w(), problem.dtype());
  GuardedBytes y(problem.y(), problem.dtype());
  const Geometry g = GeometryOf(problem, {x.data(), w.data(), y.data()});
  const auto fill = [&g](const Operand& tensor, int step) {
    int i = 0;
    ForEachIndex(tensor, [&](const Index& index) {
      StoreBits(g.format, tensor.data, Offset(tensor, index),
                Encode(g.format, (i++ * step + 3) % 11 - 5));
    });
  };
  fill(g.x, 7);
  fill(g.w, 5);
  fill(g.y, 3);
  double sum = 0;
  int i = 0;
  ForEachIndex(OutputOf(g), [&](const Index& index) {
    // In parts, as the GPU's threads take it.
    const double value =
        PartialSum(g, index, 0, 2).value + PartialSum(g, index, 1, 2).value;
    sum += value * (i++ % 97 + 1);
  });
  return sum;
}

TEST(Reference, AgreesWithNumPyInEveryPassLayoutAndFormat) {
  // NumPy's forward pass was an einsum over a sliding window of the padded
  // input, and its gradients came from applying that to each unit tensor.
  const struct {
    const char* problem;
    double by_pass[3];
  } cases[] = {
      {"x { dims: [2, 3, 9] } w { dims: [4, 3, 3] } "
       "pad_before: [2] pad_after: [2] stride: [2] dilation: [2]",
       {-1514, -2005, -1801}},
      {"x { dims: [2, 4, 7, 6] } w { dims: [6, 2, 3, 2] } "
       "pad_before: [1, 0] pad_after: [1, 0] stride: [2, 1] dilation: [1, 3]",
       {15595, 11314, -1553}},
      {"x { dims: [1, 2, 5, 6] } w { dims: [3, 2, 2, 3] } "
       "pad_before: [0, 2] pad_after: [1, 0] stride: [1, 3] dilation: [2, 1] "
       "mode: MODE_CONVOLUTION",
       {779, 540, -202}},
      {"x { dims: [2, 3, 4, 5, 6] } w { dims: [3, 1, 2, 3, 2] } "
       "pad_before: [1, 1, 0] pad_after: [1, 1, 0] stride: [1, 2, 3] dilation: "
       "[2, 1, 1]",
       {-5513, 1659, -499}},
  };
  for (const auto& [text, by_pass] : cases) {
    for (const v1::Pass pass : {v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD}) {
      for (const char* kind : {"dtype: DATA_TYPE_F64", "dtype: DATA_TYPE_F16",
                               "dtype: DATA_TYPE_F32 layout: LAYOUT_NHWC",
                               "dtype: DATA_TYPE_BF16 layout: LAYOUT_NHWC"}) {
        const std::string problem =
            absl::StrCat(text, " ", kind, " pass: ", v1::Pass_Name(pass));
        EXPECT_EQ(Checksum(CanonicalProblem(problem)),
                  by_pass[pass - v1::PASS_FWD])
            << problem;
      }
    }
  }
}

TEST(Elements, DecodeAsIeeeSays) {
  EXPECT_EQ(Decode(Format::kF16, 0x3C00), 1);
  EXPECT_EQ(Decode(Format::kF16, 0xFBFF), -65504);
  EXPECT_EQ(Decode(Format::kF16, 0x0001), 0x1p-24);
  EXPECT_EQ(Decode(Format::kBf16, 0xC049), -3.140625);
  EXPECT_EQ(Encode(Format::kF16, 0x1p-24), 0x0001);
  EXPECT_TRUE(IsFinite(Format::kF16, 0x7BFF));
  EXPECT_FALSE(IsFinite(Format::kF16, 0x7C00));
  EXPECT_TRUE(IsFinite(Format::kBf16, 0x7C00));
  EXPECT_FALSE(IsFinite(Format::kF32, 0xFF800000));
  EXPECT_FALSE(IsFinite(Format::kF64, 0x7FF8000000000000));
}

}  // namespace
}  // namespace tunerd
