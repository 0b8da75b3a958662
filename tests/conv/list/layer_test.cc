#include "conv/list/layer.h"

#include <algorithm>
#include <numeric>

#include "conv/key.h"
#include "conv/list/problem_list.h"
#include "conv/problem.h"
#include "rapidcheck.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;

Layer Conv2d() {
  return {.dtype = v1::DATA_TYPE_F16,
          .input = {2, 8, 10, 12},
          .out_channels = 6,
          .kernel = {3}};
}

TEST(Layer, IsTheProblemOfItsForwardPass) {
  Layer layer = Conv2d();
  layer.layout = v1::LAYOUT_NHWC;
  layer.stride = {2, 1};
  layer.padding = {1};
  layer.groups = 2;
  EXPECT_THAT(*ToProblem(layer), EqualsProto(CanonicalProblem(R"pb(
    pass: PASS_FWD
    dtype: DATA_TYPE_F16
    compute_type: DATA_TYPE_F32
    layout: LAYOUT_NHWC
    x { dims: [ 2, 8, 10, 12 ] }
    w { dims: [ 6, 4, 3, 3 ] }
    y { dims: [ 2, 6, 5, 12 ] }
    pad_before: 1
    stride: [ 2, 1 ])pb")));
}

TEST(Layer, ATransposedOneSwapsTensorsAndPasses) {
  Layer layer = Conv2d();
  layer.transposed = true;
  layer.stride = {2};
  layer.padding = {1};
  layer.output_padding = {1, 0};
  layer.groups = 2;
  layer.tensor_alignments = {2, 4, 8};
  v1::Problem expected = CanonicalProblem(R"pb(
    pass: PASS_FWD
    dtype: DATA_TYPE_F16
    x {
      dims: [ 2, 6, 20, 23 ]
      alignment: 8
    }
    w {
      dims: [ 8, 3, 3, 3 ]
      alignment: 4
    }
    y {
      dims: [ 2, 8, 10, 12 ]
      alignment: 2
    }
    pad_before: 1
    stride: 2)pb");
  for (const auto& [own, cudnns] :
       {std::pair(v1::PASS_FWD, v1::PASS_DGRAD),
        std::pair(v1::PASS_DGRAD, v1::PASS_FWD),
        std::pair(v1::PASS_WGRAD, v1::PASS_WGRAD)}) {
    layer.pass = own;
    expected.set_pass(cudnns);
    EXPECT_THAT(*ToProblem(layer), EqualsProto(expected));
  }
}

TEST(Layer, UnevenSamePaddingGrowsTheInputByOne) {
  Layer layer = Conv2d();
  layer.kernel = {4, 3};
  layer.dilation = {1, 2};
  layer.same_padding = true;
  ASSERT_OK_AND_ASSIGN(const v1::Problem p, ToProblem(layer));
  EXPECT_THAT(p.x().dims(), ElementsAre(2, 8, 11, 12));
  EXPECT_THAT(p.pad_before(), ElementsAre(1, 2));
  EXPECT_THAT(p.pad_after(), ElementsAre(1, 2));
  EXPECT_THAT(p.y().dims(), ElementsAre(2, 6, 10, 12));
}

TEST(Layer, AOneDimensionalOneComesBackAsSuch) {
  Layer layer = Conv2d();
  layer.input = {2, 8, 100};
  layer.padding = {1};
  ASSERT_OK_AND_ASSIGN(const v1::Problem p, ToProblem(layer));
  EXPECT_THAT(p.x().dims(), ElementsAre(2, 8, 1, 100));
  EXPECT_THAT(ToLayer(p).input, ElementsAre(2, 8, 100));
  EXPECT_THAT(ToLayer(p).padding, ElementsAre(1));
}

// Small numbers, so that axes of size 1 and coincidences are common.
int Between(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

// Any order of axes, with gaps.
void ScatterAxes(v1::Tensor& tensor) {
  std::vector<int> axes(tensor.dims_size());
  std::iota(axes.begin(), axes.end(), 0);
  for (int i = 1; i < tensor.dims_size(); ++i) {
    std::swap(axes[i], axes[Between(0, i)]);
  }
  int64_t next = Between(1, 2);
  for (const int axis : axes) {
    tensor.set_strides(axis, next);
    next = next * tensor.dims(axis) + Between(0, 1);
  }
}

v1::Problem AnyCanonicalProblem() {
  v1::Problem p;
  p.set_api(static_cast<v1::Api>(Between(1, 2)));
  p.set_pass(static_cast<v1::Pass>(Between(1, 3)));
  p.set_dtype(static_cast<v1::DataType>(Between(1, 4)));
  p.set_mode(static_cast<v1::Mode>(Between(1, 2)));
  p.set_layout(static_cast<v1::Layout>(Between(1, 2)));
  if (p.dtype() == v1::DATA_TYPE_F16 && Between(0, 1) == 1) {
    p.set_compute_type(v1::DATA_TYPE_F16);
  }
  const int64_t groups = Between(1, 3), inputs = Between(1, 3);
  p.mutable_x()->add_dims(Between(1, 3));
  p.mutable_x()->add_dims(groups * inputs);
  p.mutable_w()->add_dims(groups * Between(1, 3));
  p.mutable_w()->add_dims(inputs);
  for (int axes = Between(1, 3); axes > 0; --axes) {
    const int kernel = Between(1, 3), dilation = Between(1, 2);
    p.mutable_x()->add_dims((kernel - 1) * dilation + Between(1, 3));
    p.mutable_w()->add_dims(kernel);
    p.add_dilation(dilation);
    p.add_stride(Between(1, 2));
    p.add_pad_before(Between(0, 1));
    p.add_pad_after(Between(0, 1));
  }
  p = Canonicalize(p).value();
  for (v1::Tensor* tensor : {p.mutable_x(), p.mutable_w(), p.mutable_y()}) {
    tensor->set_alignment(ElementBytes(p.dtype()) << Between(0, 3));
    if (Between(0, 4) == 0) ScatterAxes(*tensor);
  }
  return Canonicalize(p).value();
}

TEST(Layer, EveryCanonicalProblemComesBackFromItsRow) {
  EXPECT_TRUE(rc::check([] {
    for (int i = 0; i < 20; ++i) {
      const v1::Problem problem = AnyCanonicalProblem();
      const ProblemList list =
          ParseProblemList(FormatProblemList({ToCase(problem)})).value();
      RC_ASSERT(list.warnings.empty());
      RC_ASSERT(list.cases.size() == 1U);
      RC_ASSERT(ProblemKey(list.cases[0].problem) == ProblemKey(problem));
    }
  }));
}

}  // namespace
}  // namespace tunerd
