#include "tests/fuzz/targets.h"

#include <algorithm>

#include "absl/numeric/int128.h"
#include "base/text.h"
#include "conv/list/layer.h"
#include "conv/names.h"
#include "conv/problem.h"
#include "google/protobuf/stubs/logging.h"
#include "google/protobuf/text_format.h"
#include "tests/tuner/fake_gpu.h"
#include "tuner/replay/recorder.h"
#include "tuner/search/sweep.h"

namespace tunerd::fuzz {
namespace {

constexpr char kDigits[] = "0123456789";
constexpr const char* kExtremes[] = {"0",
                                     "1",
                                     "2",
                                     "3",
                                     "-1",
                                     "99",
                                     "65536",
                                     "2147483647",
                                     "2147483648",
                                     "-2147483648",
                                     "4294967296",
                                     "72057594037927936",
                                     "9223372036854775807",
                                     "-9223372036854775808",
                                     "18446744073709551615",
                                     "3e38",
                                     "1e308",
                                     "1e-45",
                                     "\"NaN\"",
                                     "\"Infinity\""};

void ExpectSoundTensor(const v1::Tensor& tensor, absl::int128& total_span) {
  absl::int128 elements = 1, span = 1;
  ASSERT_EQ(tensor.strides_size(), tensor.dims_size());
  for (int i = 0; i < tensor.dims_size(); ++i) {
    ASSERT_GE(tensor.dims(i), 1);
    ASSERT_GE(tensor.strides(i), 1);
    elements *= tensor.dims(i);
    span += absl::int128(tensor.dims(i) - 1) * tensor.strides(i);
  }
  EXPECT_EQ(elements, Elements(tensor));
  EXPECT_EQ(span, Span(tensor));
  EXPECT_LE(elements, span);
  total_span += span;
}

struct Sample {
  std::string recording = Scratch() / "sample.replay";
  v1::Entry entry;

  Sample() {
    FakeGpu gpu;
    gpu.kernels = {
        {EngineChoice(1, {{0, 2}}), 300},
        {EngineChoice(2), 100, uint64_t{1} << 30},
        {EngineChoice(3), 200, 0, Parse<v1::Notes>("nondeterministic: true")},
        {.choice = EngineChoice(4),
         .time_us = 50,
         .fault = FakeKernel::Fault::kCrash},
        {AlgorithmChoice(0), 400},
        {AlgorithmChoice(1), 150, 4096}};
    gpu.engines = {Parse<worker::Offer>(R"(
        choice { engine { index: 1 } compute_type: DATA_TYPE_F32 }
        knobs { type: 0 min: 1 max: 8 step: 1 })")};
    auto key = Parse<v1::Key>(R"(
        device { name: "Model" compute_capability: 90 sm_count: 132 }
        cudnn { version: 91900 cuda_major: 13 })");
    const auto recorder =
        NewRecorder(gpu, recording, key.device(), key.cudnn()).value();
    for (const v1::Api api : {v1::API_LEGACY, v1::API_GRAPH}) {
      *key.mutable_problem() = SampleProblem(8, api);
      entry =
          Sweep(*recorder, key,
                {.effort = v1::EFFORT_DEEP, .budget = absl::Milliseconds(5)})
              .value()
              .entry;
    }
    // So that the seeds are the same in every run.
    entry.mutable_measured_at()->set_seconds(1'700'000'000);
    entry.mutable_measured_at()->clear_nanos();
  }
};

const Sample& TheSample() {
  static const Sample sample;
  return sample;
}

}  // namespace

std::vector<Target> AllTargets() {
  std::vector<Target> all;
  for (const auto& some : {RequestTargets(), TextTargets(), FileTargets()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

std::string Mutated(std::string input, std::mt19937& random) {
  const auto below = [&](size_t bound) { return random() % bound; };
  const size_t at = below(input.size() + 1);
  const size_t length = 1 + below(16);
  const size_t number = input.find_first_of(kDigits, at);
  if (number != std::string::npos && below(3) != 0) {
    const size_t begin = input.find_last_not_of(kDigits, number) + 1;
    const size_t end = input.find_first_not_of(kDigits, number);
    return input.replace(begin, end - begin,
                         kExtremes[below(std::size(kExtremes))]);
  }
  switch (below(3)) {
    case 0:
      return input.replace(at, 1, 1, static_cast<char>(random()));
    case 1:
      return input.erase(at, length);
    default:
      return input.insert(at, input.substr(below(input.size() + 1), length));
  }
}

bool Decode(const std::string& input, google::protobuf::Message& message) {
  const google::protobuf::LogSilencer quiet;
  const bool text =
      google::protobuf::TextFormat::ParseFromString(input, &message);
  return message.ParseFromString(text ? message.SerializeAsString() : input);
}

bool ExpectRefusal(const absl::Status& status) {
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << status;
  EXPECT_NE(status.message(), "");
  EXPECT_EQ(status.message(), Printable(status.message()));
  return false;
}

void ExpectCanonical(const v1::Problem& problem) {
  ASSERT_OK_AND_ASSIGN(const v1::Problem again, Canonicalize(problem));
  ASSERT_EQ(again.SerializeAsString(), problem.SerializeAsString())
      << again.ShortDebugString() << "\n"
      << problem.ShortDebugString();
  absl::int128 elements = 0;
  for (const v1::Tensor* tensor : {&problem.x(), &problem.w(), &problem.y()}) {
    ExpectSoundTensor(*tensor, elements);
  }
  EXPECT_EQ(elements * ElementBytes(problem.dtype()), TensorBytes(problem));
  EXPECT_GT(Flops(problem), 0);

  // A dump must be a list that tunes the same keys.
  const absl::StatusOr<v1::Problem> from_layer = ToProblem(ToLayer(problem));
  ASSERT_OK(from_layer) << Describe(problem);
  EXPECT_EQ(from_layer->SerializeAsString(), problem.SerializeAsString())
      << from_layer->ShortDebugString() << "\n"
      << problem.ShortDebugString();
}

const TempDir& Scratch() {
  static const TempDir folder;
  return folder;
}

const std::string& SampleRecording() { return TheSample().recording; }

const v1::Entry& SampleEntry() { return TheSample().entry; }

}  // namespace tunerd::fuzz
