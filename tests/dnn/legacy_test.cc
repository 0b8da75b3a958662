#include "dnn/legacy.h"

#include "dnn/algorithms.h"
#include "tests/dnn/offline.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

absl::StatusOr<LegacyDescriptors> Describe(const v1::Problem& problem) {
  return LegacyDescriptors::Create(TestCudnn(), problem, problem.compute_type(),
                                   v1::MATH_TYPE_DEFAULT);
}

v1::Problem LegacyProblem(const std::string& text) {
  return CanonicalProblem("api: API_LEGACY pass: PASS_DGRAD " + text);
}

TEST(LegacyDescriptors, GiveBackTheProblemThatTheyWereMadeFrom) {
  for (const char* text :
       {"dtype: DATA_TYPE_F32 x { dims: [4, 32, 500] } w { dims: [64, 32, 7] } "
        "dilation: 3 mode: MODE_CONVOLUTION",
        "dtype: DATA_TYPE_BF16 layout: LAYOUT_NHWC stride: [2, 1] "
        "pad_before: [0, 1] x { dims: [8, 64, 28, 28] } "
        "w { dims: [64, 16, 1, 3] }",
        "dtype: DATA_TYPE_F16 compute_type: DATA_TYPE_F16 layout: LAYOUT_NHWC "
        "x { dims: [2, 1, 9, 10, 11] } w { dims: [16, 1, 3, 3, 3] }",
        "dtype: DATA_TYPE_F64 w { dims: [5, 3, 3, 3] } "
        "x { dims: [2, 3, 16, 16] strides: [2000, 400, 20, 1] }"}) {
    const v1::Problem problem = LegacyProblem(text);
    ASSERT_OK_AND_ASSIGN(const LegacyDescriptors descriptors,
                         Describe(problem));
    ASSERT_OK_AND_ASSIGN(const v1::Problem read,
                         ReadProblem(TestCudnn(), descriptors.call()));
    EXPECT_THAT(read, EqualsProto(problem));
  }
}

TEST(LegacyDescriptors, NameWhatTheyCannotExpress) {
  const auto refusal = [](const std::string& text) {
    return Describe(LegacyProblem("dtype: DATA_TYPE_F16 " + text));
  };
  constexpr auto kCode = absl::StatusCode::kUnimplemented;
  EXPECT_THAT(refusal("x { dims: [1, 514, 2048, 2048] } "
                      "w { dims: [1, 514, 3, 3] }"),
              Fails(kCode, "2^31"));
  EXPECT_THAT(refusal("x { dims: [1, 2, 8, 8] } w { dims: [2, 2, 3, 3] } "
                      "pad_before: 1 pad_after: 0"),
              Fails(kCode, "both ends"));
  EXPECT_THAT(refusal("x { dims: [1, 2, 8, 8] } "
                      "w { dims: [2, 2, 3, 3] strides: [32, 16, 4, 1] }"),
              Fails(kCode, "packed filters"));
}

TEST(ReadProblem, RefusesNullDescriptorsAndMixedTypes) {
  EXPECT_THAT(ReadProblem(TestCudnn(), {.pass = v1::PASS_FWD}),
              Fails(absl::StatusCode::kInvalidArgument, "w"));

  v1::Problem problem = SampleProblem(8, v1::API_LEGACY);
  ASSERT_OK_AND_ASSIGN(const LegacyDescriptors f32, Describe(problem));
  problem.set_dtype(v1::DATA_TYPE_F16);
  ASSERT_OK_AND_ASSIGN(const LegacyDescriptors f16, Describe(problem));
  LegacyCall mixed = f32.call();
  mixed.y = f16.call().y;
  EXPECT_THAT(ReadProblem(TestCudnn(), mixed),
              Fails(absl::StatusCode::kInvalidArgument, "y: its data type"));
}

TEST(AlgorithmNotes, TellDeterminismAndPrecision) {
  const auto notes = [](v1::Pass pass, const std::string& algorithm) {
    return AlgorithmNotes(pass, v1::DATA_TYPE_F32,
                          Parse<v1::Algorithm>(algorithm));
  };
  EXPECT_THAT(notes(v1::PASS_WGRAD, "id: 3 math_type: MATH_TYPE_FMA"),
              EqualsProto(Parse<v1::Notes>("nondeterministic: true")));
  EXPECT_THAT(notes(v1::PASS_DGRAD, "id: 3 math_type: MATH_TYPE_FMA"),
              EqualsProto(Parse<v1::Notes>("fft: true")));
  EXPECT_THAT(notes(v1::PASS_FWD, "id: 0 math_type: MATH_TYPE_DEFAULT"),
              EqualsProto(Parse<v1::Notes>("tensor_core: true tf32: true")));
  EXPECT_TRUE(notes(v1::PASS_FWD, "id: 1 math_type: MATH_TYPE_ALLOW_CONVERSION")
                  .down_converts());
}

}  // namespace
}  // namespace tunerd
