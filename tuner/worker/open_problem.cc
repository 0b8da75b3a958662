#include "tuner/worker/open_problem.h"

#include <algorithm>
#include <limits>

#include "base/status.h"
#include "conv/key.h"
#include "dnn/graph.h"

namespace tunerd {
namespace {

// Enough for a call that has nothing to load. One that has may wait for the
// gate, so more would be wasted.
constexpr absl::Duration kFirstRunPatience = absl::Microseconds(400);

// For a later call, on top of what it has taken before.
constexpr absl::Duration kLapPatience = absl::Milliseconds(5);

// A pair of events adds some 3 us to a lap, so short kernels are run several
// times in one: as often as the fastest needs to fill kLapUs.
constexpr float kLapUs = 80;
constexpr int kMaxRepeats = 8;

int Repeats(float gpu_us, float fastest_us) {
  const float repeats = std::min(kLapUs / fastest_us, 4 * kLapUs / gpu_us);
  return static_cast<int>(std::clamp<float>(repeats, 1, kMaxRepeats));
}

}  // namespace

absl::StatusOr<std::unique_ptr<OpenProblem>> OpenProblem::Create(
    const worker::Open& open, std::unique_ptr<Catalog> catalog,
    Inspector& inspector, Stopwatch& stopwatch) {
  ASSIGN_OR_RETURN(Arena arena, Arena::Create(open));
  ASSIGN_OR_RETURN(
      Verifier verifier,
      Verifier::Create(inspector, open.problem(), arena.tensors()));
  // It costs nothing now, while the host asks the heuristic.
  stopwatch.Watch();
  return std::unique_ptr<OpenProblem>(new OpenProblem(
      std::move(arena), std::move(verifier), std::move(catalog), stopwatch));
}

OpenProblem::OpenProblem(Arena arena, Verifier verifier,
                         std::unique_ptr<Catalog> catalog, Stopwatch& stopwatch)
    : arena_(std::move(arena)),
      verifier_(std::move(verifier)),
      catalog_(std::move(catalog)),
      stopwatch_(stopwatch) {}

Buffers OpenProblem::BuffersWith(const Workspace& workspace) const {
  const TensorAddresses& tensors = arena_.tensors();
  return {tensors.x, tensors.w, tensors.y, workspace.data, workspace.bytes};
}

absl::StatusOr<worker::Offers> OpenProblem::List(const worker::List& list) {
  const auto provide =
      [this](const std::vector<uint64_t>& sizes) -> absl::StatusOr<Buffers> {
    uint64_t bytes = 0;
    for (const uint64_t size : sizes) {
      if (size <= memory().workspace_bytes()) bytes = std::max(bytes, size);
    }
    ASSIGN_OR_RETURN(const Workspace workspace, arena_.Reserve(bytes));
    return BuffersWith(workspace);
  };
  ASSIGN_OR_RETURN(const std::vector<worker::Offer> listed,
                   catalog_->List(list, provide));
  // FindEx has run kernels, and a fault of theirs is its own.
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

absl::Status OpenProblem::StartLap(const Built& built, int repeats,
                                   absl::Duration patience) {
  ASSIGN_OR_RETURN(const Workspace workspace,
                   arena_.Reserve(built.kernel.workspace_bytes));
  const Buffers buffers = BuffersWith(workspace);
  return stopwatch_.Start(patience, [&]() -> absl::Status {
    for (int i = 0; i < repeats; ++i) {
      RETURN_IF_ERROR(built.kernel.enqueue(buffers));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Verifier::Finding> OpenProblem::RunChecked(Built& built) {
  ASSIGN_OR_RETURN(const Workspace workspace,
                   arena_.Reserve(built.kernel.workspace_bytes));
  verifier_.Prepare(workspace);
  RETURN_IF_ERROR(StartLap(built, 1, kFirstRunPatience));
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

absl::StatusOr<worker::Timings> OpenProblem::Time(const worker::Time& time) {
  std::vector<Built*> batch;
  float fastest_us = std::numeric_limits<float>::max();
  for (const v1::Choice& choice : time.choices()) {
    ASSIGN_OR_RETURN(Built * built, BuildAndRun(choice));
    // Kernels are compared fairly only if repeated alike, and a lap that was
    // mostly the loading of code does not show that this one is short.
    if (const Stopwatch::Lap& lap = built->latest;
        lap.leaked &&
        Repeats(std::max(lap.gpu_us - lap.host_us, 1.0F), 1) > 1) {
      RETURN_IF_ERROR(StartLap(*built, 1, kLapPatience));
      ASSIGN_OR_RETURN(const auto probe, stopwatch_.Finish());
      built->latest = probe.back();
    }
    batch.push_back(built);
    fastest_us = std::min(fastest_us, built->latest.gpu_us);
  }

  struct Slot {
    int index;
    int repeats;
    bool kept;
  };
  std::vector<Slot> slots;
  const int count = time.choices_size();
  for (int round = -time.warmup(); round < time.rounds(); ++round) {
    for (int turn = 0; turn < count; ++turn) {
      // Back and forth, so that a drift within a round favours none.
      const int index = round % 2 == 0 ? turn : count - 1 - turn;
      const Stopwatch::Lap& latest = batch[index]->latest;
      const int repeats = round < 0 ? 1 : Repeats(latest.gpu_us, fastest_us);
      const absl::Duration patience = std::min(
          kLapPatience + 3 * repeats * absl::Microseconds(latest.host_us),
          absl::Milliseconds(200));
      RETURN_IF_ERROR(StartLap(*batch[index], repeats, patience));
      slots.push_back({index, repeats, round >= 0});
    }
  }
  ASSIGN_OR_RETURN(const std::vector<Stopwatch::Lap> laps, stopwatch_.Finish());

  worker::Timings timings;
  for (int i = 0; i < count; ++i) timings.add_samples();
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!slots[i].kept) continue;
    const auto repeats = static_cast<float>(slots[i].repeats);
    const Stopwatch::Lap lap = {laps[i].gpu_us / repeats,
                                laps[i].host_us / repeats, laps[i].leaked};
    worker::Samples& samples = *timings.mutable_samples(slots[i].index);
    if (samples.gpu_us().empty() || lap.host_us < samples.host_us()) {
      samples.set_host_us(lap.host_us);
    }
    samples.add_gpu_us(lap.gpu_us);
    batch[slots[i].index]->latest = lap;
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
