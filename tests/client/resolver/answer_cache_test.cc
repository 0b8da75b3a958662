#include "client/resolver/answer_cache.h"

#include "tests/support/support.h"

namespace tunerd {
namespace {

TEST(AnswerCache, ForgetsTheOldestWhenTooManyOrTooLarge) {
  auto decision = Parse<v1::Decision>("pick {}");
  AnswerCache cache(2, 1000);
  for (const char* question : {"a", "b", "c"}) cache.Keep(question, decision);
  EXPECT_EQ(cache.Find("a"), nullptr);
  EXPECT_NE(cache.Find("b"), nullptr);
  decision.add_plans()->set_json(std::string(600, 'x'));
  for (const char* question : {"d", "e"}) cache.Keep(question, decision);
  EXPECT_EQ(cache.Find("d"), nullptr);
  EXPECT_NE(cache.Find("e"), nullptr);
}

}  // namespace
}  // namespace tunerd
