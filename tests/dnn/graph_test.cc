#include "dnn/graph.h"

#include <set>

#include "conv/choice.h"
#include "conv/key.h"
#include "conv/knobs.h"
#include "dnn/engines.h"
#include "dnn/plan.h"
#include "tests/dnn/offline.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

using ::testing::IsEmpty;
using ::testing::Not;

Graph OfflineGraph(const v1::Problem& problem) {
  return BuildGraph(TestCudnn(), OfflineTarget(), problem,
                    problem.compute_type())
      .value();
}

class AnyProblem
    : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  const v1::Problem problem_ = CanonicalProblem(absl::StrCat(
      "pass: ", std::get<0>(GetParam()), " ", std::get<1>(GetParam())));
};

TEST_P(AnyProblem, HasASuggestionThatRebuildsFromItsEngineAndKnobs) {
  const Graph graph = OfflineGraph(problem_);
  ASSERT_OK_AND_ASSIGN(const auto offers,
                       Suggest(graph, CUDNN_HEUR_MODE_INSTANT));
  int built = 0;
  for (const worker::Offer& offer : offers) {
    if (offer.notes().runtime_compiled()) continue;
    Descriptor config(TestCudnn(), CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    ASSERT_OK(Configure(graph, offer.choice().engine(), config))
        << ChoiceKey(offer.choice());
    EXPECT_THAT(ReadNotes(graph, config).value(), EqualsProto(offer.notes()));
    built += BuildPlan(graph.target, config).ok() ? 1 : 0;
  }
  EXPECT_GT(built, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Graph, AnyProblem,
    testing::Combine(
        testing::Values("PASS_FWD", "PASS_DGRAD", "PASS_WGRAD"),
        testing::Values(
            "dtype: DATA_TYPE_F32 x { dims: [4, 32, 500] } "
            "w { dims: [64, 32, 7] } dilation: 3",
            "dtype: DATA_TYPE_BF16 layout: LAYOUT_NHWC stride: 2 pad_before: 1 "
            "x { dims: [8, 64, 28, 28] } w { dims: [64, 16, 3, 3] }",
            "dtype: DATA_TYPE_F16 x { dims: [2, 8, 9, 10, 11] } "
            "w { dims: [16, 8, 3, 3, 3] }",
            "dtype: DATA_TYPE_F64 x { dims: [2, 3, 16, 16] } "
            "w { dims: [5, 3, 3, 3] }")));

TEST(Engines, ListEveryKernelThatTheHeuristicNamesAndMore) {
  const Graph graph = OfflineGraph(SampleProblem());
  ASSERT_OK_AND_ASSIGN(const auto kernels, ListKernels(graph));
  std::set<std::string> listed;
  for (const worker::Offer& kernel : kernels) {
    listed.insert(ChoiceKey(kernel.choice()));
  }
  ASSERT_OK_AND_ASSIGN(auto offers, Suggest(graph, CUDNN_HEUR_MODE_INSTANT));
  ASSERT_THAT(offers, Not(IsEmpty()));
  EXPECT_GT(listed.size(), offers.size());
  for (worker::Offer& offer : offers) {
    if (offer.notes().down_converts()) continue;
    auto& knobs = *offer.mutable_choice()->mutable_engine()->mutable_knobs();
    knobs.erase(std::remove_if(knobs.begin(), knobs.end(),
                               [](auto& k) { return IsLaunchKnob(k.type()); }),
                knobs.end());
    EXPECT_THAT(listed, testing::Contains(ChoiceKey(offer.choice())));
  }
}

TEST(Engines, ListBothWaysOfAddingSlicesUpInEveryPass) {
  v1::Problem problem = SampleProblem();
  for (const v1::Pass pass : {v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD}) {
    problem.set_pass(pass);
    ASSERT_OK_AND_ASSIGN(const auto kernels,
                         ListKernels(OfflineGraph(problem)));
    std::set<int64_t> modes;
    for (const worker::Offer& kernel : kernels) {
      for (const v1::Knob& knob : kernel.choice().engine().knobs()) {
        if (knob.type() == CUDNN_KNOB_TYPE_REDUCTION_MODE) {
          modes.insert(knob.value());
        }
      }
    }
    EXPECT_THAT(modes, testing::ElementsAre(0, 1)) << v1::Pass_Name(pass);
  }
}

TEST(Engines, MarkTensorCoresAsTf32ForF32DataAlone) {
  v1::Problem problem = SampleProblem();
  for (const v1::DataType dtype : {v1::DATA_TYPE_F32, v1::DATA_TYPE_F16}) {
    problem.set_dtype(dtype);
    ASSERT_OK_AND_ASSIGN(const auto engines,
                         ListKernels(OfflineGraph(problem)));
    int tensor_core = 0;
    for (const worker::Offer& engine : engines) {
      if (!engine.notes().tensor_core()) continue;
      ++tensor_core;
      EXPECT_EQ(engine.notes().tf32(), dtype == v1::DATA_TYPE_F32);
    }
    EXPECT_GT(tensor_core, 0);
  }
}

TEST(Plans, AreRefusedForAnEngineThatDoesNotExist) {
  v1::Engine engine;
  engine.set_index(100000);
  EXPECT_THAT(BuildPlan(OfflineGraph(SampleProblem()), engine),
              Fails(absl::StatusCode::kUnimplemented, "engine"));
}

TEST(Plans, AreRefusedFromATextThatIsNoPlan) {
  EXPECT_FALSE(LoadPlan(TestCudnn(), OfflineTarget(), "{}").ok());
}

}  // namespace
}  // namespace tunerd
