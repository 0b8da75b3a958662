#include "client/job/settings.h"

#include "tests/host/machine.h"

namespace tunerd {
namespace {

TEST(ClientSettings, ComeFromTheEnvironment) {
  TestMachine machine;
  machine.Set("TUNERD_ON_MISS", "background");
  machine.Set("TUNERD_MAX_WAIT", "2.5");
  machine.Set("TUNERD_LOG", "True");
  machine.Set("TUNERD_DISABLE", "0");
  const ClientSettings settings = ReadClientSettings();
  EXPECT_EQ(settings.on_miss, v1::ON_MISS_BACKGROUND);
  EXPECT_EQ(settings.max_wait, absl::Milliseconds(2500));
  EXPECT_TRUE(settings.log);
  EXPECT_FALSE(settings.disabled);
}

TEST(ClientSettings, KeepTheirDefaultsAndWarnOnceOfBadValues) {
  TestMachine machine;
  machine.Set("TUNERD_ON_MISS", "la\x1bter");
  machine.Set("TUNERD_DISABLE", "2");
  testing::internal::CaptureStderr();
  for (const char* seconds : {"-1", "nan", "inf", "soon"}) {
    machine.Set("TUNERD_MAX_WAIT", seconds);
    const ClientSettings settings = ReadClientSettings();
    EXPECT_EQ(settings.on_miss, v1::ON_MISS_WAIT);
    EXPECT_EQ(settings.max_wait, absl::Seconds(60));
    EXPECT_FALSE(settings.disabled);
  }
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(said, '\n'), 3);
  EXPECT_THAT(said, testing::HasSubstr(
                        R"(TUNERD_ON_MISS='la\x1bter': it must be wait)"));
}

TEST(ClientSettings, GiveANegativeWaitTheDefaultBudgetWithoutPrinting) {
  TestMachine machine;
  machine.Set("TUNERD_ON_MISS", "wait");
  machine.Set("TUNERD_MAX_WAIT", "-1");
  testing::internal::CaptureStderr();
  const ParsedSettings parsed = ParseClientSettings();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(parsed.settings.WaitBudget(), absl::Seconds(60));
  EXPECT_THAT(parsed.warnings,
              testing::Contains(testing::Pair(
                  "TUNERD_MAX_WAIT", testing::HasSubstr("0 or more"))));
}

TEST(ClientSettings, TakeAnOverrideBeforeTheEnvironmentUnlessItIsEmpty) {
  TestMachine machine;
  machine.Set("TUNERD_ON_MISS", "wait");
  machine.Set("TUNERD_MAX_WAIT", "5");
  const ClientSettings settings =
      ParseClientSettings({{"TUNERD_ON_MISS", "skip"}, {"TUNERD_MAX_WAIT", ""}})
          .settings;
  EXPECT_EQ(settings.on_miss, v1::ON_MISS_SKIP);
  EXPECT_EQ(settings.max_wait, absl::Seconds(5));
  EXPECT_EQ(settings.WaitBudget(), absl::ZeroDuration());
}

}  // namespace
}  // namespace tunerd
