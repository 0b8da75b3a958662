#include "tuner/verify/verifier.h"

#include "tests/support/support.h"
#include "tests/tuner/verify/host_inspector.h"
#include "tuner/verify/tolerance.h"

namespace tunerd {
namespace {

// A kernel that is right until a test plants a fault in what it left.
class PlantedFault : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(verifier_,
                         Verifier::Create(inspector_, problem_, tensors_));
    RunKernel();
  }

  void RunKernel() {
    verifier_->Prepare(workspace_);
    ForEachIndex(g_.y, [this](const Index& index) {
      Write(Offset(g_.y, index), PartialSum(g_, index, 0, 1).value);
    });
    memset(workspace_.data, 0, workspace_.bytes);
  }

  void Write(int64_t offset, double value) {
    StoreBits(g_.format, y_.data(), offset, Encode(g_.format, value));
  }

  Verifier::Finding Judge() const {
    return verifier_->Judge(workspace_, problem_.compute_type(), {}).value();
  }
  v1::Failure::Cause Cause() const { return Judge().verdict.failure().cause(); }

  // Rows of 9 in a pitch of 10, so that the output has gaps.
  const v1::Problem problem_ = CanonicalProblem(absl::StrCat(
      "pass: PASS_FWD dtype: ", GetParam(),
      " x { dims: [3, 5, 9, 9] } w { dims: [8, 5, 3, 3] } pad_before: 1 "
      "y { strides: [720, 90, 10, 1] }"));
  const int64_t last_ = Span(problem_.y()) - 1;
  GuardedBytes x_{problem_.x(), problem_.dtype()};
  GuardedBytes w_{problem_.w(), problem_.dtype()};
  GuardedBytes y_{problem_.y(), problem_.dtype()};
  GuardedBytes scratch_{100};
  const Workspace workspace_ = {scratch_.data(), scratch_.size()};
  const TensorAddresses tensors_ = {x_.data(), w_.data(), y_.data()};
  const Geometry g_ = GeometryOf(problem_, tensors_);
  HostInspector inspector_;
  std::optional<Verifier> verifier_;
};

TEST_P(PlantedFault, NoneIsFoundInARightResult) {
  const worker::Verdict verdict = Judge().verdict;
  EXPECT_FALSE(verdict.has_failure()) << verdict.DebugString();
  EXPECT_EQ(verdict.check().samples(), kMaxSamples);
  EXPECT_LT(verdict.check().tolerance(), 0.04);
}

TEST_P(PlantedFault, AWrongCornerOrLastElementIsCaught) {
  for (const int64_t offset : {int64_t{0}, int64_t{8}, last_ - 3, last_}) {
    RunKernel();
    Write(offset,
          Decode(g_.format, LoadBits(g_.format, y_.data(), offset)) + 0.5);
    EXPECT_EQ(Cause(), v1::Failure::CAUSE_WRONG_RESULT) << offset;
  }
}

TEST_P(PlantedFault, AnyOneWrongElementIsCaughtBesideATrustedOutput) {
  const worker::Verdict trusted = Judge().verdict;
  std::vector<char> copy(verifier_->OutputBytes().bytes);
  verifier_->KeepOutput(copy.data());
  const auto cause = [&] {
    return verifier_->JudgeAgainst(copy.data(), trusted, trusted)
        ->failure()
        .cause();
  };
  EXPECT_EQ(cause(), v1::Failure::CAUSE_UNSPECIFIED);
  ForEachIndex(g_.y, [&](const Index& index) {
    if (index.at[4] != 8 || index.at[0] != 1) return;
    const int64_t offset = Offset(g_.y, index);
    const double right =
        Decode(g_.format, LoadBits(g_.format, y_.data(), offset));
    Write(offset, right + 0.5);
    EXPECT_EQ(cause(), v1::Failure::CAUSE_WRONG_RESULT) << offset;
    Write(offset, right);
  });
}

TEST_P(PlantedFault, AWrongInnerChannelIsCaught) {
  ForEachIndex(g_.y, [this](const Index& index) {
    if (index.at[1] == 4) Write(Offset(g_.y, index), 0);
  });
  EXPECT_EQ(Cause(), v1::Failure::CAUSE_WRONG_RESULT);
}

TEST_P(PlantedFault, AnInfinityAnywhereIsCaught) {
  StoreBits(g_.format, y_.data(), 1234,
            LowBits(BitsOf(g_.format) - 1) & ~LowBits(MantissaBits(g_.format)));
  EXPECT_EQ(Cause(), v1::Failure::CAUSE_WRONG_RESULT);
}

TEST_P(PlantedFault, AnUnwrittenElementAnywhereIsCaught) {
  StoreBits(g_.format, y_.data(), 1234, ~uint64_t{0});
  EXPECT_EQ(Cause(), v1::Failure::CAUSE_UNWRITTEN_OUTPUT);
}

TEST_P(PlantedFault,
       AnEarlierKernelsResultDoesNotCoverForOneThatWritesNothing) {
  verifier_->Prepare(workspace_);
  EXPECT_EQ(Cause(), v1::Failure::CAUSE_UNWRITTEN_OUTPUT);
}

TEST_P(PlantedFault, OneByteOutsideTheOutputOrTheWorkspaceIsCaught) {
  for (char* byte : {y_.data() - 1, y_.data() + y_.size(), scratch_.data() - 1,
                     scratch_.data() + scratch_.size()}) {
    RunKernel();
    *byte = 0;
    EXPECT_EQ(Cause(), v1::Failure::CAUSE_OVERRUN);
  }
}

TEST_P(PlantedFault, AWriteIntoAGapOfTheOutputIsCaught) {
  Write(9, 0);
  EXPECT_EQ(Cause(), v1::Failure::CAUSE_OVERRUN);
}

TEST_P(PlantedFault, OneBitThatDiffersBetweenTwoRunsIsCaught) {
  const Verifier::Finding first = Judge();
  RunKernel();
  EXPECT_TRUE(JudgeRepeat(first, Judge()).check().repeated());
  StoreBits(g_.format, y_.data(), 1234,
            LoadBits(g_.format, y_.data(), 1234) ^ 1);
  EXPECT_EQ(JudgeRepeat(first, Judge()).failure().cause(),
            v1::Failure::CAUSE_NOT_REPEATABLE);
}

INSTANTIATE_TEST_SUITE_P(Verifier, PlantedFault,
                         testing::Values("DATA_TYPE_F16", "DATA_TYPE_BF16",
                                         "DATA_TYPE_F32", "DATA_TYPE_F64"));

TEST(Tolerance, TellsTf32FromF32AndGrowsWithTheSumUpToABound) {
  constexpr v1::DataType kF32 = v1::DATA_TYPE_F32;
  // The typical error of TF32's rounding.
  constexpr double kTf32Error = 4e-4;
  const auto tf32 = Parse<v1::Notes>("tensor_core: true tf32: true");
  EXPECT_LT(Tolerance(kF32, kF32, {}, 10'000), kTf32Error / 4);
  EXPECT_GT(Tolerance(kF32, kF32, tf32, 10'000), kTf32Error * 8);
  EXPECT_LT(Tolerance(kF32, kF32, {}, 100), Tolerance(kF32, kF32, {}, 10'000));
  EXPECT_EQ(Tolerance(v1::DATA_TYPE_F16, v1::DATA_TYPE_F16, {}, 1 << 30), 0.25);
}

}  // namespace
}  // namespace tunerd
