#include "tuner/worker/open_problem.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/integers.h"
#include "base/status.h"
#include "conv/choice.h"
#include "conv/problem.h"
#include "dnn/graph.h"

namespace tunerd {
namespace {

// How long the gate holds in a kernel's first run. This is enough unless the
// call loads code. Such a call may itself wait for the gate, so holding longer
// would only waste time.
constexpr absl::Duration kFirstRunPatience = absl::Microseconds(400);

// How long it holds in later runs, on top of the call's earlier host time.
constexpr absl::Duration kLapPatience = absl::Milliseconds(5);
constexpr absl::Duration kMostPatience = absl::Milliseconds(200);

Buffers BuffersOf(const TensorAddresses& tensors, const Workspace& workspace) {
  return {tensors.x, tensors.w, tensors.y, workspace.data, workspace.bytes};
}

}  // namespace

absl::StatusOr<std::unique_ptr<OpenProblem>> OpenProblem::Create(
    const worker::Open& open, std::unique_ptr<Catalog> catalog,
    Inspector& inspector, Stopwatch& stopwatch) {
  ASSIGN_OR_RETURN(Arena arena, Arena::Create(open));
  ASSIGN_OR_RETURN(
      Verifier verifier,
      Verifier::Create(inspector, open.problem(), arena.tensors()));
  // Looking for other processes costs no time now, because the GPU is idle
  // while the host asks the heuristic.
  stopwatch.Watch();
  return std::unique_ptr<OpenProblem>(
      new OpenProblem(std::move(arena), std::move(verifier), std::move(catalog),
                      inspector, stopwatch));
}

OpenProblem::OpenProblem(Arena arena, Verifier verifier,
                         std::unique_ptr<Catalog> catalog, Inspector& inspector,
                         Stopwatch& stopwatch)
    : arena_(std::move(arena)),
      verifier_(std::move(verifier)),
      catalog_(std::move(catalog)),
      inspector_(inspector),
      stopwatch_(stopwatch) {}

absl::StatusOr<worker::Offers> OpenProblem::List(const worker::List& list) {
  const auto provide =
      [this](const std::vector<uint64_t>& sizes) -> absl::StatusOr<Buffers> {
    uint64_t bytes = 0;
    for (const uint64_t size : sizes) {
      if (size <= memory().workspace_bytes()) bytes = std::max(bytes, size);
    }
    ASSIGN_OR_RETURN(const Workspace workspace, arena_.Reserve(bytes));
    return BuffersOf(arena_.tensors(), workspace);
  };
  ASSIGN_OR_RETURN(const std::vector<worker::Offer> listed,
                   catalog_->List(list, provide));
  // FindEx has run kernels. Wait for them, so that a fault is reported for this
  // step and not for the next.
  if (list.source() == worker::List::SOURCE_FIND) {
    RETURN_IF_ERROR(stopwatch_.Finish().status());
  }
  worker::Offers offers;
  offers.mutable_offers()->Assign(listed.begin(), listed.end());
  return offers;
}

absl::StatusOr<OpenProblem::Built*> OpenProblem::Build(
    const v1::Choice& choice) {
  const std::string key = ChoiceKey(choice);
  auto it = built_.find(key);
  if (it == built_.end()) {
    ASSIGN_OR_RETURN(Kernel kernel, catalog_->Build(choice));
    it = built_.emplace(key, Built{std::move(kernel), choice.compute_type()})
             .first;
  }
  return &it->second;
}

absl::StatusOr<OpenProblem::Built*> OpenProblem::BuildAndRun(
    const v1::Choice& choice) {
  ASSIGN_OR_RETURN(Built * built, Build(choice));
  if (!built->finding) {
    ASSIGN_OR_RETURN(built->finding, RunChecked(*built));
  }
  return built;
}

absl::Status OpenProblem::StartLap(const Built& built, size_t placement,
                                   absl::Duration patience) {
  ASSIGN_OR_RETURN(const Workspace workspace,
                   arena_.Reserve(built.kernel.workspace_bytes, placement));
  const Buffers buffers = BuffersOf(arena_.placements()[placement], workspace);
  if (const Workspace ballast = arena_.ballast(); ballast.bytes > 0) {
    inspector_.Poison(ballast.data, ballast.bytes);
  }
  return stopwatch_.Start(patience,
                          [&] { return built.kernel.enqueue(buffers); });
}

absl::StatusOr<Verifier::Finding> OpenProblem::RunChecked(Built& built) {
  ASSIGN_OR_RETURN(const Workspace workspace,
                   arena_.Reserve(built.kernel.workspace_bytes));
  verifier_.Prepare(workspace);
  RETURN_IF_ERROR(StartLap(built, 0, kFirstRunPatience));
  ASSIGN_OR_RETURN(const std::vector<Stopwatch::Lap> laps, stopwatch_.Finish());
  built.latest = laps.back();
  return verifier_.Judge(workspace, built.compute_type, built.kernel.notes);
}

absl::StatusOr<worker::FirstRun> OpenProblem::Run(const v1::Choice& choice) {
  ASSIGN_OR_RETURN(Built * built, Build(choice));
  worker::FirstRun run;
  run.set_workspace_bytes(built->kernel.workspace_bytes);
  *run.mutable_notes() = built->kernel.notes;
  const absl::Status room = arena_.Reserve(run.workspace_bytes()).status();
  if (absl::IsResourceExhausted(room)) {
    run.mutable_failure()->set_cause(v1::Failure::CAUSE_NO_MEMORY);
    run.mutable_failure()->set_detail(std::string(room.message()));
    return run;
  }
  ASSIGN_OR_RETURN(built->finding, RunChecked(*built));
  const Stopwatch::Lap& lap = built->latest;
  run.set_gpu_us(lap.gpu_us);
  if (lap.leaked) run.set_slack_us(std::min(lap.host_us, lap.gpu_us));
  if (built->finding->verdict.has_failure()) {
    *run.mutable_failure() = built->finding->verdict.failure();
  }
  run.set_disturbed(stopwatch_.Disturbed());
  return run;
}

absl::StatusOr<worker::FirstRun> OpenProblem::Probe(Catalog& slice,
                                                    const v1::Choice& choice) {
  ASSIGN_OR_RETURN(Kernel kernel, slice.Build(choice));
  const Built built = {std::move(kernel), choice.compute_type()};
  worker::FirstRun run;
  // A first call may have code to load. If the GPU may have waited for that for
  // much of the time, the kernel is timed again.
  for (const absl::Duration patience : {kFirstRunPatience, kLapPatience}) {
    RETURN_IF_ERROR(StartLap(built, 0, patience));
    ASSIGN_OR_RETURN(const std::vector<Stopwatch::Lap> laps,
                     stopwatch_.Finish());
    const Stopwatch::Lap& lap = laps.back();
    run.set_gpu_us(lap.gpu_us);
    if (!lap.leaked || lap.host_us < lap.gpu_us / 4) break;
  }
  return run;
}

absl::StatusOr<worker::Timings> OpenProblem::Time(const worker::Time& time) {
  std::vector<Built*> batch;
  for (const v1::Choice& choice : time.choices()) {
    ASSIGN_OR_RETURN(batch.emplace_back(), BuildAndRun(choice));
  }

  const std::vector<TensorAddresses>& placements = arena_.placements();
  // Start at the first placement that the least timed kernel has not used.
  size_t visited = std::numeric_limits<size_t>::max();
  for (const Built* built : batch) visited = std::min(visited, built->samples);

  std::vector<int> order;
  const int count = time.choices_size();
  std::vector<int> turns(count);
  std::iota(turns.begin(), turns.end(), 0);
  for (int round = -time.warmup(); round < time.rounds(); ++round) {
    const size_t placement = (visited + std::max(round, 0)) % placements.size();
    // A kernel's time depends on what ran before it, and any fixed order would
    // favour some.
    std::ranges::shuffle(turns, random_);
    for (const int turn : turns) {
      order.push_back(turn);
      // The tensors are written before each run. That brings them into the L2
      // cache, from which the last kernel's workspace may have pushed them.
      if (placements.size() > 1) verifier_.Rehearse(placements[placement]);
      const Built& built = *batch[turn];
      const absl::Duration patience =
          kLapPatience + 3 * absl::Microseconds(built.latest.host_us);
      RETURN_IF_ERROR(
          StartLap(built, placement, std::min(patience, kMostPatience)));
    }
  }
  ASSIGN_OR_RETURN(const std::vector<Stopwatch::Lap> laps, stopwatch_.Finish());

  worker::Timings timings;
  for (int i = 0; i < count; ++i) timings.add_samples();
  for (size_t i = batch.size() * time.warmup(); i < order.size(); ++i) {
    const Stopwatch::Lap& lap = laps[i];
    worker::Samples& samples = *timings.mutable_samples(order[i]);
    if (samples.gpu_us().empty() || lap.host_us < samples.host_us()) {
      samples.set_host_us(lap.host_us);
    }
    samples.add_gpu_us(lap.gpu_us);
    batch[order[i]]->latest = lap;
    ++batch[order[i]]->samples;
  }
  timings.set_disturbed(stopwatch_.Disturbed());
  return timings;
}

absl::StatusOr<worker::Verdict> OpenProblem::Verify(const v1::Choice& choice) {
  ASSIGN_OR_RETURN(Built * built, BuildAndRun(choice));
  const Verifier::Finding& first = *built->finding;
  if (first.verdict.has_failure() || built->kernel.notes.nondeterministic()) {
    return first.verdict;
  }
  ASSIGN_OR_RETURN(const Verifier::Finding second, RunChecked(*built));
  return JudgeRepeat(first, second);
}

absl::StatusOr<worker::Verdict> OpenProblem::Compare(
    const worker::Compare& compare) {
  ASSIGN_OR_RETURN(Built * judged, Build(compare.choice()));
  ASSIGN_OR_RETURN(Built * trusted, Build(compare.trusted()));
  // The copy lies in the workspace, past what either kernel and its guard use,
  // so that it counts against the sweep's memory limit.
  const uint64_t offset = CeilTo(std::max(judged->kernel.workspace_bytes,
                                          trusted->kernel.workspace_bytes) +
                                     kGuardBytes,
                                 kMaxAlignment);
  ASSIGN_OR_RETURN(const Workspace room,
                   arena_.Reserve(offset + verifier_.OutputBytes().bytes));
  void* const copy = static_cast<char*>(room.data) + offset;

  ASSIGN_OR_RETURN(const Verifier::Finding expected, RunChecked(*trusted));
  if (expected.verdict.has_failure()) {
    return absl::InternalError(
        "the plain kernel to compare it with has failed");
  }
  verifier_.KeepOutput(copy);
  ASSIGN_OR_RETURN(const Verifier::Finding own, RunChecked(*judged));
  return verifier_.JudgeAgainst(copy, own.verdict, expected.verdict);
}

absl::StatusOr<v1::Plan> OpenProblem::Serialize(const v1::Choice& choice) {
  ASSIGN_OR_RETURN(const Built* built, Build(choice));
  if (!built->kernel.serialize) {
    return absl::UnimplementedError("only engines have plans");
  }
  v1::Plan plan;
  *plan.mutable_choice() = choice;
  *plan.mutable_uids() = DefaultUids();
  ASSIGN_OR_RETURN(*plan.mutable_json(), built->kernel.serialize());
  return plan;
}

}  // namespace tunerd
