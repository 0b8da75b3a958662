#include "tunerd/client.h"

#include <sys/wait.h>

#include <thread>

#include "conv/choice.h"
#include "conv/names.h"
#include "dnn/legacy.h"
#include "tests/client/fake/torch_memory.h"
#include "tests/client/rig.h"

namespace tunerd::client {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

class Library : public Rig {
 protected:
  Library() { cudnn_.Create(&handle_); }

  Convolution Describe(const v1::Problem& problem = RigProblem(v1::API_LEGACY),
                       v1::MathType math_type = v1::MATH_TYPE_DEFAULT) {
    const LegacyCall call =
        owned_
            .emplace_back(LegacyDescriptors::Create(cudnn_, problem,
                                                    problem.compute_type(),
                                                    math_type)
                              .value())
            .call();
    return {static_cast<Pass>(call.pass - v1::PASS_FWD), call.x, call.w,
            call.convolution, call.y};
  }

  v1::Problem ProblemIn(const Convolution& c) const {
    return ReadProblem(cudnn_, {v1::PASS_WGRAD, c.x, c.w, c.convolution, c.y})
        .value();
  }

  cudnnMathType_t MathTypeIn(const Convolution& c) const {
    cudnnMathType_t math_type{};
    cudnn_.GetConvolutionMathType(c.convolution, &math_type);
    return math_type;
  }

  static std::string NameOf(const v1::Candidate& candidate) {
    return FormatChoice(v1::PASS_WGRAD, candidate.choice());
  }

  const Cudnn& cudnn_ = *Cudnn::Load().value();
  cudnnHandle_t handle_ = nullptr;
  std::vector<LegacyDescriptors> owned_;
  const v1::Problem legacy_ = RigProblem(v1::API_LEGACY);
  const v1::Problem graph_ = RigProblem(v1::API_GRAPH);
  Client client_;
};

TEST_F(Library, GivesTheHeuristicWithoutADaemonAndSaysSo) {
  const AlgorithmChoice choice = client_.ChooseAlgorithm(handle_, Describe());
  ASSERT_TRUE(choice.ok()) << choice.reason;
  EXPECT_STREQ(SourceName(choice.source), "heuristic");
  EXPECT_THAT(choice.reason, HasSubstr("no daemon"));
  EXPECT_EQ(choice.algorithm, 1);
  EXPECT_EQ(choice.workspace_bytes, 1 << 20);
}

TEST_F(Library, HoldsTheHeuristicToTheConstraints) {
  const Convolution wgrad = Describe();
  EXPECT_EQ(client_.ChooseAlgorithm(handle_, wgrad, {.max_workspace_bytes = 0})
                .algorithm,
            0);
  const AlgorithmChoice exact =
      client_.ChooseAlgorithm(handle_, wgrad, {.no_tf32 = true});
  EXPECT_EQ(exact.math_type, CUDNN_FMA_MATH);
  EXPECT_EQ(exact.workspace_bytes, 1 << 19);
  EXPECT_EQ(
      client_
          .ChooseAlgorithm(handle_, wgrad,
                           {.max_workspace_bytes = 0, .deterministic = true})
          .status,
      CUDNN_STATUS_NOT_SUPPORTED);
}

TEST_F(Library, TakesTheLowerOfItsCallersAndTheJobsWorkspaceLimit) {
  const auto algorithm = [this](const char* variable, size_t constraint) {
    machine_.Set("TUNERD_MAX_WORKSPACE", variable);
    return Client()
        .ChooseAlgorithm(handle_, Describe(),
                         {.max_workspace_bytes = constraint})
        .algorithm;
  };
  EXPECT_EQ(algorithm("1MiB", 1 << 20), 1);
  EXPECT_EQ(algorithm("1KiB", 1 << 20), 0);
  EXPECT_EQ(algorithm("1MiB", 1 << 10), 0);
}

TEST_F(Library, WaitsForASweepOnAnIdleDeviceAndThenHits) {
  StartDaemon();
  const int synchronizations = FakeState().synchronizations;
  const AlgorithmChoice swept = client_.ChooseAlgorithm(handle_, Describe());
  EXPECT_EQ(swept.source, Source::kSwept) << swept.reason;
  EXPECT_EQ(swept.algorithm, 2);
  EXPECT_EQ(swept.workspace_bytes, size_t{5} << 30);
  EXPECT_EQ(Client().ChooseAlgorithm(handle_, Describe()).source,
            Source::kCache);
  EXPECT_EQ(FakeState().synchronizations, synchronizations + 1);
}

TEST_F(Library, GivesARewriteOnlyToACallerWhoAsksAndCanUseIt) {
  const v1::Candidate plain = Timed(RealEngine(kPlainNotes, true), 100);
  const v1::Candidate rewrite = RealRewrite(kTf32Notes, 50);
  SeedRewrites(graph_, {plain}, {rewrite});
  const Convolution wgrad = Describe();
  EXPECT_EQ(client_.BuildPlan(handle_, wgrad).name, NameOf(plain));
  const Plan fastest = client_.BuildFastestPlan(handle_, wgrad);
  EXPECT_TRUE(fastest.is_rewrite());
  EXPECT_EQ(fastest.name, NameOf(rewrite));
  EXPECT_EQ(fastest.source, Source::kCache);

  for (const Constraints& constraints :
       {Constraints{.no_tf32 = true},
        Constraints{.max_workspace_bytes = rewrite.workspace_bytes() - 1}}) {
    const Plan plan = client_.BuildFastestPlan(handle_, wgrad, constraints);
    EXPECT_FALSE(plan.is_rewrite());
    EXPECT_EQ(plan.name, NameOf(plain));
  }
  EXPECT_EQ(
      client_.BuildFastestPlan(handle_, Describe(legacy_, v1::MATH_TYPE_FMA))
          .name,
      NameOf(plain));
  machine_.Set("TUNERD_NO_REWRITES", "1");
  EXPECT_EQ(Client().BuildFastestPlan(handle_, wgrad).name, NameOf(plain));
}

TEST_F(Library, RunsThePlainKernelWhereARewriteFails) {
  const v1::Candidate plain = Timed(RealEngine(kPlainNotes, true), 100);
  SeedRewrites(graph_, {plain}, {RealRewrite(kTf32Notes, 50)});
  const Plan plan = client_.BuildFastestPlan(handle_, Describe());
  const TorchMemory memory(static_cast<int64_t>(plan.workspace_bytes));
  const auto work = [&] {
    EnqueuedWork().clear();
    EXPECT_EQ(plan.Execute(handle_, memory.x(), memory.w(), memory.y(),
                           memory.workspace()),
              CUDNN_STATUS_SUCCESS);
    return memory.Describe(EnqueuedWork(), handle_);
  };
  EXPECT_EQ(work(), "copy(x),copy(y),plan(),copy(w),");
  FakeState().refuses_launches = true;
  EXPECT_EQ(work(), "plan(xwy),");
  FakeState().refuses_launches = false;

  FakeState().refuses_kernels = true;
  EXPECT_EQ(client_.BuildFastestPlan(handle_, Describe()).name, NameOf(plain));
  FakeState().refuses_kernels = false;
}

TEST_F(Library, NeverWaitsDuringACapture) {
  StartDaemon();
  const int synchronizations = FakeState().synchronizations;
  FakeState().capturing = true;
  const AlgorithmChoice choice = client_.ChooseAlgorithm(handle_, Describe());
  FakeState().capturing = false;
  EXPECT_EQ(choice.source, Source::kHeuristic);
  EXPECT_THAT(choice.reason, HasSubstr("captured"));
  EXPECT_EQ(FakeState().synchronizations, synchronizations);
}

TEST_F(Library, TakesItsOptionsBeforeTheEnvironment) {
  StartDaemon();
  machine_.Set("TUNERD_SOCKET", machine_ / "absent.sock");
  EXPECT_THAT(Client().ChooseAlgorithm(handle_, Describe()).reason,
              HasSubstr("absent.sock"));
  EXPECT_EQ(Client({.socket = daemon_.socket(), .on_miss = OnMiss::kSkip})
                .ChooseAlgorithm(handle_, Describe())
                .reason,
            "not swept yet");
  for (const double seconds : {0.0, -1.0}) {
    EXPECT_THAT(
        Client({.socket = daemon_.socket(), .max_wait_seconds = seconds})
            .ChooseAlgorithm(handle_, Describe())
            .reason,
        HasSubstr("used up"));
  }
}

TEST_F(Library, StartsNoDaemonUnlessAnOptionAsks) {
  machine_.Set("TUNERD_AUTOSTART", "1");
  machine_.WriteScript("bin/tunerd", "echo I was started");
  EXPECT_THAT(Client().ChooseAlgorithm(handle_, Describe()).reason,
              HasSubstr("no daemon"));
  EXPECT_THAT(Client({.start_daemon = true})
                  .ChooseAlgorithm(handle_, Describe())
                  .reason,
              HasSubstr("I was started"));
}

TEST_F(Library, PassesOverAKernelWhoseWorkspaceIsNotWhatWasStored) {
  v1::Candidate changed = FakeAlgorithm(1);
  changed.set_workspace_bytes(100);
  Seed(legacy_, {changed, FakeAlgorithm(0)});
  const AlgorithmChoice second = client_.ChooseAlgorithm(handle_, Describe());
  EXPECT_EQ(second.source, Source::kCache);
  EXPECT_EQ(second.algorithm, 0);

  Seed(legacy_, {changed});
  const AlgorithmChoice none = Client().ChooseAlgorithm(handle_, Describe());
  EXPECT_EQ(none.source, Source::kHeuristic);
  EXPECT_EQ(none.workspace_bytes, 1 << 20);
}

TEST_F(Library, DoesNotReadAnotherKindOfChoiceAsAlgorithmZero) {
  v1::Candidate engine = FakeAlgorithm(0);
  engine.mutable_choice()->mutable_engine()->set_index(7);
  Seed(legacy_, {engine, FakeAlgorithm(1)});
  const AlgorithmChoice choice = client_.ChooseAlgorithm(handle_, Describe());
  EXPECT_EQ(choice.source, Source::kCache);
  EXPECT_EQ(choice.algorithm, 1);
}

TEST_F(Library, TakesTheHeuristicBeforeASubstituteThatIsSlower) {
  v1::Candidate changed = FakeAlgorithm(1);
  changed.set_workspace_bytes(100);
  v1::Candidate slow = FakeAlgorithm(0);
  slow.mutable_timing()->set_time_us(900);
  Seed(legacy_, {changed, slow}, {}, "baseline { timing { time_us: 10 } }");
  EXPECT_EQ(client_.ChooseAlgorithm(handle_, Describe()).source,
            Source::kHeuristic);
  EXPECT_EQ(
      client_.ChooseAlgorithm(handle_, Describe(), {.max_workspace_bytes = 0})
          .source,
      Source::kCache);
}

TEST_F(Library, PrefersTheHeuristicWhereTheSweepCouldNotTimeIt) {
  Seed(legacy_, {FakeAlgorithm(0)}, {}, "provisional: PROVISIONAL_MEMORY");
  const AlgorithmChoice choice =
      Client({.on_miss = OnMiss::kSkip}).ChooseAlgorithm(handle_, Describe());
  EXPECT_EQ(choice.source, Source::kHeuristic);
  EXPECT_EQ(choice.algorithm, 1);
}

TEST_F(Library, ChangesADescriptorOnlyWhenToldTo) {
  Seed(legacy_, {FakeAlgorithm(1, v1::MATH_TYPE_FMA)});
  const Convolution wgrad = Describe();
  const AlgorithmChoice choice = client_.ChooseAlgorithm(handle_, wgrad);
  EXPECT_EQ(choice.source, Source::kCache) << choice.reason;
  EXPECT_EQ(MathTypeIn(wgrad), CUDNN_DEFAULT_MATH);
  EXPECT_EQ(choice.ApplyTo(wgrad.convolution), CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(MathTypeIn(wgrad), CUDNN_FMA_MATH);
  EXPECT_THAT(ProblemIn(wgrad), EqualsProto(legacy_));
}

TEST_F(Library, KeepsTf32OutWhereTheDescriptorOrTheProcessForbidsIt) {
  Seed(legacy_, {FakeAlgorithm(1), FakeAlgorithm(0, v1::MATH_TYPE_FMA)});
  EXPECT_EQ(client_.ChooseAlgorithm(handle_, Describe()).algorithm, 1);
  EXPECT_EQ(
      client_.ChooseAlgorithm(handle_, Describe(legacy_, v1::MATH_TYPE_FMA))
          .algorithm,
      0);
  machine_.Set("NVIDIA_TF32_OVERRIDE", "0");
  EXPECT_EQ(client_.ChooseAlgorithm(handle_, Describe()).algorithm, 0);
}

TEST_F(Library, TakesF32ArithmeticForF16OnlyIfAllowed) {
  const Convolution half = Describe(CanonicalProblem(
      "api: API_LEGACY pass: PASS_WGRAD dtype: DATA_TYPE_F16 compute_type: "
      "DATA_TYPE_F16 x { dims: [1, 8, 9, 9] } w { dims: [8, 2, 3, 3] }"));
  EXPECT_EQ(client_.ChooseAlgorithm(handle_, half).status,
            CUDNN_STATUS_NOT_SUPPORTED);
  const AlgorithmChoice choice =
      client_.ChooseAlgorithm(handle_, half, {.allow_f32_compute = true});
  EXPECT_EQ(choice.compute_type, CUDNN_DATA_FLOAT);
  EXPECT_EQ(choice.ApplyTo(half.convolution), CUDNN_STATUS_SUCCESS);
  EXPECT_EQ(ProblemIn(half).compute_type(), v1::DATA_TYPE_F32);
  EXPECT_EQ(ProblemIn(half).groups(), 4);
}

TEST_F(Library, AsksForTheCallersAlignment) {
  Seed(legacy_, {FakeAlgorithm(0)});
  Convolution shifted = Describe();
  shifted.y_alignment = 4;
  EXPECT_EQ(client_.ChooseAlgorithm(handle_, shifted).source, Source::kSwept);
}

TEST_F(Library, GivesTheHeuristicForWhatTunerdDoesNotTune) {
  const Convolution integers = Describe();
  const int dims[] = {64, 64, 3, 3};
  cudnn_.SetFilterNdDescriptor(integers.w, CUDNN_DATA_INT8, CUDNN_TENSOR_NHWC,
                               4, dims);
  const AlgorithmChoice choice = client_.ChooseAlgorithm(handle_, integers);
  EXPECT_TRUE(choice.ok());
  EXPECT_THAT(choice.reason, HasSubstr("does not tune this: dtype"));
}

TEST_F(Library, FitsANetworkIntoOneWorkspaceWhateverOneLayerLacks) {
  Seed(legacy_, {FakeAlgorithm(2), FakeAlgorithm(0)});
  const NetworkChoice network = client_.ChooseAlgorithms(
      handle_,
      {Describe(), Convolution(),
       Describe(RigProblem(v1::API_LEGACY, "pass: PASS_FWD"))},
      {.max_workspace_bytes = 1 << 30});
  EXPECT_EQ(network.status, CUDNN_STATUS_BAD_PARAM);
  ASSERT_EQ(network.choices.size(), 3);
  EXPECT_EQ(network.choices[0].algorithm, 0);
  EXPECT_FALSE(network.choices[1].ok());
  EXPECT_EQ(network.choices[2].source, Source::kSwept);
  EXPECT_EQ(network.workspace_bytes, 1 << 20);
}

TEST_F(Library, NamesTheArgumentThatIsWrong) {
  const auto refusal = [](const Answer& answer) {
    EXPECT_EQ(answer.status, CUDNN_STATUS_BAD_PARAM);
    return answer.reason;
  };
  Convolution wrong = Describe();
  EXPECT_THAT(refusal(client_.ChooseAlgorithm(nullptr, wrong)),
              HasSubstr("handle"));
  EXPECT_THAT(refusal(client_.BuildPlan(handle_, wrong, {}, {1, 1, 2})),
              HasSubstr("uids"));
  wrong.x_alignment = 12;
  EXPECT_THAT(refusal(client_.BuildPlan(handle_, wrong)),
              HasSubstr("x.alignment"));
  wrong.pass = static_cast<Pass>(7);
  EXPECT_THAT(refusal(client_.ChooseAlgorithm(handle_, wrong)),
              HasSubstr("pass"));
  EXPECT_EQ(Plan().Execute(handle_, nullptr, nullptr, nullptr, nullptr),
            CUDNN_STATUS_BAD_PARAM);
}

TEST_F(Library, BuildsThePlanOfTheFirstStoredEngineThatWorks) {
  v1::Candidate absent = RealEngine(kPlainNotes, false);
  absent.mutable_choice()->mutable_engine()->set_index(9999);
  const v1::Candidate good = RealEngine(kTf32Notes, true);
  Seed(graph_, {absent, good});
  // The plan outlives both the client and the descriptors.
  const Plan plan = Client().BuildPlan(handle_, Describe(), {}, {1, 2, 3});
  owned_.clear();
  EXPECT_EQ(plan.source, Source::kCache) << plan.reason;
  EXPECT_EQ(plan.name, NameOf(good));
  EXPECT_EQ(plan.workspace_bytes, good.workspace_bytes());

  char data[4];
  ASSERT_EQ(plan.Execute(handle_, data, data + 1, data + 2, data + 3),
            CUDNN_STATUS_SUCCESS);
  EXPECT_THAT(FakeState().executed_on,
              ElementsAre(Pair(1, static_cast<void*>(data)),
                          Pair(2, static_cast<void*>(data + 1)),
                          Pair(3, static_cast<void*>(data + 2))));
}

TEST_F(Library, LoadsAStoredPlanOnlyIfItFitsAndOtherwiseCompiles) {
  v1::Candidate compiled = RealEngine(kTf32Notes, true);
  v1::Plan stored = Compile(compiled);
  const auto builds = [&](const TensorUids& uids) {
    const int before = FakeState().plans_built;
    EXPECT_EQ(Client().BuildPlan(handle_, Describe(), {}, uids).name,
              NameOf(compiled));
    return FakeState().plans_built - before;
  };
  Seed(graph_, {compiled}, {stored});
  EXPECT_EQ(builds({}), 0);
  EXPECT_EQ(builds({1, 2, 3}), 1);
  stored.set_json("{}");
  Seed(graph_, {compiled}, {stored});
  EXPECT_EQ(builds({}), 1);
}

TEST_F(Library, BuildsTheHeuristicsPlanWithinTheConstraints) {
  const Plan any = client_.BuildPlan(handle_, Describe());
  const Plan strict = client_.BuildPlan(
      handle_, Describe(), {.max_workspace_bytes = 0, .deterministic = true});
  EXPECT_EQ(any.source, Source::kHeuristic);
  EXPECT_NE(any.get(), nullptr);
  EXPECT_GT(any.workspace_bytes, 0);
  EXPECT_EQ(strict.name, NameOf(RealEngine(kPlainNotes, false)));
}

TEST_F(Library, ServesThreadsAtOnceFromOneSweep) {
  StartDaemon();
  const Convolution shared = Describe();
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      EXPECT_EQ(client_.ChooseAlgorithm(handle_, shared).algorithm, 2);
    });
  }
  threads.clear();
  EXPECT_EQ(daemon_.status().counters().sweeps(), 1);
}

TEST_F(Library, GivesAForkedChildTheHeuristicAndItsParentTheDaemon) {
  Seed(legacy_, {FakeAlgorithm(0)});
  auto shared = std::make_unique<Client>();
  ASSERT_EQ(shared->ChooseAlgorithm(handle_, Describe()).source,
            Source::kCache);
  const pid_t child = fork();
  if (child == 0) {
    const int inherited =
        shared->ChooseAlgorithm(handle_, Describe()).algorithm;
    shared.reset();
    _exit(10 * inherited +
          Client().ChooseAlgorithm(handle_, Describe()).algorithm);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 11);
  EXPECT_EQ(client_.ChooseAlgorithm(handle_, Describe()).source,
            Source::kCache);
}

}  // namespace
}  // namespace tunerd::client
