#include "tests/client/rig.h"

#include "absl/strings/match.h"
#include "cache/cache.h"
#include "conv/choice.h"
#include "dnn/engines.h"
#include "dnn/plan.h"
#include "google/protobuf/text_format.h"
#include "host/paths.h"
#include "rewrite/gpu/executor.h"

namespace tunerd {
namespace {

Graph RigGraph() {
  const Cudnn& cudnn = *Cudnn::Load().value();
  Target target;
  cudnn.Create(&target.handle);
  return BuildGraph(cudnn, target, RigProblem(v1::API_GRAPH), v1::DATA_TYPE_F32)
      .value();
}

}  // namespace

v1::Problem RigProblem(v1::Api api, const std::string& more) {
  return CanonicalProblem(absl::StrCat(
      "api: ", api, " x { dims: [8, 64, 28, 28] } w { dims: [64, 64, 3, 3] } ",
      absl::StrContains(more, "dtype") ? "" : "dtype: DATA_TYPE_F32 ", more));
}

v1::Candidate FakeAlgorithm(int id, v1::MathType math_type) {
  const bool fma = math_type == v1::MATH_TYPE_FMA;
  const uint64_t sizes[] = {0, fma ? 1U << 19 : 1U << 20, uint64_t{5} << 30};
  v1::Candidate candidate;
  candidate.mutable_choice()->set_compute_type(v1::DATA_TYPE_F32);
  candidate.mutable_choice()->mutable_algorithm()->set_id(id);
  candidate.mutable_choice()->mutable_algorithm()->set_math_type(math_type);
  candidate.mutable_notes()->set_tensor_core(!fma);
  candidate.mutable_notes()->set_tf32(!fma);
  candidate.mutable_notes()->set_nondeterministic(id == 2);
  candidate.set_workspace_bytes(sizes[id]);
  return candidate;
}

v1::Candidate Timed(v1::Candidate candidate, double time_us) {
  candidate.mutable_timing()->set_time_us(time_us);
  *candidate.mutable_check() = Parse<v1::Check>("samples: 1 tolerance: 0.1");
  return candidate;
}

Rig::Rig() {
  for (const char* name :
       {"CUDNN_ERRATA_JSON_FILE", "NVIDIA_TF32_OVERRIDE", "TUNERD_AUTOSTART",
        "TUNERD_DISABLE", "TUNERD_EXACT_SIZES", "TUNERD_FROZEN",
        "TUNERD_JOB_DIR", "TUNERD_LOG", "TUNERD_MAX_WAIT",
        "TUNERD_MAX_WORKSPACE", "TUNERD_NO_REWRITES", "TUNERD_STRICT",
        "TUNERD_ON_MISS"}) {
    machine_.Set(name, std::nullopt);
  }
  machine_.MakeFolder("run/tunerd");
}

void Rig::StartDaemon() {
  started_ = true;
  ASSERT_OK(
      daemon_.Start({"--device", kFakeUuid, "--worker", Stage::Worker(),
                     "--cudnn-dir", daemon_.InstallCudnn(kFakeCudnnVersion),
                     "--socket", SystemSocket(kFakeUuid)}));
}

void Rig::Seed(const v1::Problem& problem,
               const std::vector<v1::Candidate>& ranking,
               const std::vector<v1::Plan>& plans,
               const std::string& more_of_entry) {
  if (!started_) StartDaemon();
  auto entry = Parse<v1::Entry>("effort: EFFORT_DEEP rewrites_searched: true " +
                                more_of_entry);
  const v1::GetStatusResponse status = daemon_.status();
  *entry.mutable_key()->mutable_device() = status.device();
  *entry.mutable_key()->mutable_cudnn() = status.cudnns(0).version();
  *entry.mutable_key()->mutable_problem() = problem;
  entry.mutable_ranking()->Add(ranking.begin(), ranking.end());
  ASSERT_OK_AND_ASSIGN(const auto cache, Cache::Open(daemon_.db(), {}));
  ASSERT_OK(cache->Put(entry, plans));
}

void Rig::SeedRewrites(const v1::Problem& problem,
                       const std::vector<v1::Candidate>& ranking,
                       const std::vector<v1::Candidate>& rewrites,
                       const std::string& more_of_entry) {
  v1::Entry more;
  more.mutable_rewrites()->Add(rewrites.begin(), rewrites.end());
  std::string text;
  google::protobuf::TextFormat::PrintToString(more, &text);
  Seed(problem, ranking, {}, text + more_of_entry);
}

v1::Candidate Rig::RealRewrite(const std::string& notes, double time_us) {
  const Graph outer = RigGraph();
  const Cudnn& cudnn = outer.descriptor.cudnn();
  const v1::Problem problem = RigProblem(v1::API_GRAPH);
  const auto recipe = Parse<v1::Recipe>(
      "axes {} axes {} merge: 1 layout: LAYOUT_NHWC x_multiple: 4 "
      "y_multiple: 4");
  static const auto& offers =
      *new auto(Suggest(rewrite::BuildInnerGraph(cudnn, outer.target, problem,
                                                 recipe, v1::DATA_TYPE_F32)
                            .value(),
                        CUDNN_HEUR_MODE_INSTANT)
                    .value());
  v1::Candidate found;
  for (const worker::Offer& offer : offers) {
    if (offer.notes().ShortDebugString() != notes) continue;
    const v1::Choice choice = RewriteOf(recipe, offer.choice());
    const auto executor =
        rewrite::Executor::Build(cudnn, outer.target, problem, choice);
    if (!executor.ok()) continue;
    *found.mutable_choice() = choice;
    *found.mutable_notes() = offer.notes();
    found.set_workspace_bytes(executor->workspace_bytes());
    break;
  }
  EXPECT_TRUE(found.has_choice()) << "cuDNN has no engine with " << notes;
  return Timed(found, time_us);
}

v1::Candidate Rig::RealEngine(const std::string& notes, bool workspace) {
  const Graph graph = RigGraph();
  static const auto& offers =
      *new auto(Suggest(graph, CUDNN_HEUR_MODE_INSTANT).value());
  v1::Candidate last;
  for (const worker::Offer& offer : offers) {
    if (offer.notes().ShortDebugString() != notes) continue;
    const auto plan = BuildPlan(graph, offer.choice().engine());
    if (!plan.ok() || (plan->workspace_bytes > 0) != workspace) continue;
    *last.mutable_choice() = offer.choice();
    *last.mutable_notes() = offer.notes();
    last.set_workspace_bytes(plan->workspace_bytes);
  }
  EXPECT_TRUE(last.has_choice()) << "cuDNN has no engine with " << notes;
  return last;
}

v1::Plan Rig::Compile(v1::Candidate& candidate) {
  candidate.mutable_notes()->set_runtime_compiled(true);
  v1::Plan plan;
  *plan.mutable_choice() = candidate.choice();
  *plan.mutable_uids() = DefaultUids();
  plan.set_json(
      SerializePlan(BuildPlan(RigGraph(), candidate.choice().engine()).value())
          .value());
  return plan;
}

}  // namespace tunerd
