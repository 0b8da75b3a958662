#include "tuner/worker/compile_ahead.h"

#include <atomic>
#include <latch>
#include <thread>

#include "tests/support/support.h"

namespace tunerd {
namespace {

v1::Problem WithPass(v1::Pass pass, int batch = 8) {
  v1::Problem problem = SampleProblem(batch);
  problem.set_pass(pass);
  return problem;
}

v1::Choice Engine(int index) {
  return Parse<v1::Choice>(absl::StrCat("engine { index: ", index, " }"));
}

// Engine 6, for the data gradient alone.
CompiledPlan CompileDgrad(const v1::Problem& problem) {
  if (problem.pass() != v1::PASS_DGRAD) return {};
  return {Parse<v1::Plan>("choice { engine { index: 6 } } json: 'code'")};
}

TEST(CompileAhead, CompilesBothGradientsWhileTheCallerGoesOn) {
  std::latch all_three(3);
  CompileAhead compiler([&](const v1::Problem& problem) {
    all_three.arrive_and_wait();
    return CompileDgrad(problem);
  });
  compiler.StartGradients(WithPass(v1::PASS_FWD));
  all_three.arrive_and_wait();
  EXPECT_EQ(compiler.Find(WithPass(v1::PASS_DGRAD), Engine(6)), "code");
  EXPECT_FALSE(compiler.Find(WithPass(v1::PASS_DGRAD), Engine(7)));
  EXPECT_FALSE(compiler.Find(WithPass(v1::PASS_DGRAD, 9), Engine(6)));
  EXPECT_FALSE(compiler.Find(WithPass(v1::PASS_WGRAD), Engine(6)));
}

TEST(CompileAhead, CompilesNothingTwiceAndNothingForAGradient) {
  std::atomic<int> compiled = 0;
  {
    CompileAhead compiler([&](const v1::Problem& problem) {
      ++compiled;
      return CompileDgrad(problem);
    });
    compiler.StartGradients(WithPass(v1::PASS_DGRAD, 9));
    compiler.StartGradients(WithPass(v1::PASS_FWD));
    compiler.StartGradients(WithPass(v1::PASS_FWD));
  }
  EXPECT_EQ(compiled, 2);
}

TEST(CompileAhead, FreesLeftoversOnTheCallersThread) {
  std::atomic<int> freed_here = 0;
  const auto free = [&, here = std::this_thread::get_id()](void* /*nothing*/) {
    if (std::this_thread::get_id() == here) ++freed_here;
  };
  CompileAhead compiler([&](const v1::Problem& /*problem*/) {
    return CompiledPlan{.leftovers = {nullptr, free}};
  });
  compiler.StartGradients(WithPass(v1::PASS_FWD));
  compiler.Find(WithPass(v1::PASS_DGRAD), Engine(6));
  compiler.Find(WithPass(v1::PASS_WGRAD), Engine(6));
  EXPECT_EQ(freed_here, 2);
}

TEST(CompileAhead, ForgetsTheOldestProblems) {
  constexpr int kLayers = CompileAhead::kMaxProblems / 2 + 1;
  CompileAhead compiler(CompileDgrad);
  for (int batch = 1; batch <= kLayers; ++batch) {
    compiler.StartGradients(WithPass(v1::PASS_FWD, batch));
  }
  EXPECT_FALSE(compiler.Find(WithPass(v1::PASS_DGRAD, 1), Engine(6)));
  EXPECT_TRUE(compiler.Find(WithPass(v1::PASS_DGRAD, 2), Engine(6)));
}

}  // namespace
}  // namespace tunerd
