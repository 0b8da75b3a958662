// query --nearest.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/client/ctl/fixture.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;

TEST_F(Tunerctl, ResNetTunedAtBatch128AnswersBatch96AndNotAMillion) {
  const std::string tuned = SourcePath("examples/resnet50.csv");
  const auto field = [&](const std::string& name, int code, Words words) {
    words.insert(
        words.end(),
        {"--device", "replay:" + SourcePath("examples/resnet50.replay")});
    return Field(name, code, words);
  };
  const auto at_batch = [&](int batch) {
    return machine_.Write(
        "batch.csv", absl::StrReplaceAll(
                         FileBytes(tuned),
                         {{"nhwc,128x", absl::StrCat("nhwc,", batch, "x")}}));
  };
  const Words inputs = field("input", 0, {"tune", tuned});
  ASSERT_THAT(inputs, AllOf(SizeIs(testing::Gt(60)), Each(StartsWith("128x"))));
  const auto all = [&](const char* outcome) {
    return Words(inputs.size(), outcome);
  };

  EXPECT_EQ(field("outcome", 0, {"query", "--nearest", at_batch(96)}),
            all("nearest"));
  EXPECT_EQ(field("tuned_input", 0, {"query", "--nearest", at_batch(96)}),
            inputs);
  EXPECT_EQ(field("outcome", 3, {"query", at_batch(96)}), all("miss"));
  EXPECT_EQ(field("outcome", 3, {"query", "--nearest", at_batch(1 << 20)}),
            all("miss"));
}

TEST_F(Tunerctl, NearestAnswersAreCountedApartAndNameTheirSize) {
  Expect(0, {"tune", List({8})});
  const std::string list = List({8, 9, 17});
  const ProcessOutput output = Expect(3, {"query", "--nearest", list});
  EXPECT_THAT(output.err, HasSubstr("1 hit, 1 nearest, 1 miss"));
  EXPECT_THAT(output.out, HasSubstr("! measured at 8x4x9x9\n"));
  EXPECT_THAT(Field("tuned_input", 3, {"query", "--nearest", list}),
              ElementsAre("", "8x4x9x9", ""));
  EXPECT_THAT(Field("nearest", 0, {"status"}), ElementsAre("2"));
  EXPECT_THAT(Expect(0, {"status"}).out, HasSubstr("2 from nearest sizes"));
}

TEST_F(Tunerctl, TheTunedInputIsWrittenAsTheLayersOwnInput) {
  const auto transposed_1d = [&](const char* input) {
    return machine_.Write(
        "list.csv",
        absl::StrCat("dtype,input,out_channels,kernel,stride,transposed,pass\n",
                     "f32,", input, ",8,4,2,true,fwd\n"));
  };
  Expect(0, {"tune", transposed_1d("2x4x50")});
  EXPECT_THAT(
      Field("tuned_input", 0, {"query", "--nearest", transposed_1d("2x4x60")}),
      ElementsAre("2x4x50"));
}

}  // namespace
}  // namespace tunerd
