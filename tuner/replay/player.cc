#include "tuner/replay/player.h"

#include "base/status.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "conv/names.h"
#include "google/protobuf/util/message_differencer.h"
#include "tuner/protocol.h"

namespace tunerd {
namespace {

absl::Status Unrecorded() {
  return absl::UnimplementedError("it is not in the recording");
}

}  // namespace

Player::Player(Recording recording) : recording_(std::move(recording)) {
  for (const worker::Sweep& sweep : recording_.sweeps) {
    sweeps_[ProblemKey(sweep.problem())] = &sweep;
  }
}

absl::StatusOr<worker::Result> Player::Do(const worker::Step& step,
                                          absl::Duration /*timeout*/) {
  worker::Result result;
  if (step.has_open()) {
    ASSIGN_OR_RETURN(*result.mutable_memory(), Open(step.open().problem()));
  } else if (step.has_list()) {
    ASSIGN_OR_RETURN(*result.mutable_offers(), List(step.list()));
  } else if (step.has_run()) {
    ASSIGN_OR_RETURN(*result.mutable_first_run(), Run(step.run()));
  } else if (step.has_time()) {
    ASSIGN_OR_RETURN(*result.mutable_timings(), Time(step.time()));
  } else if (step.has_verify()) {
    ASSIGN_OR_RETURN(*result.mutable_verdict(), Verify(step.verify()));
  } else if (step.has_compare()) {
    ASSIGN_OR_RETURN(*result.mutable_verdict(),
                     Compare(step.compare().choice()));
  } else if (step.has_close()) {
    *result.mutable_memory() = open_->memory();
  } else {
    return Unrecorded();
  }
  return result;
}

absl::StatusOr<worker::Memory> Player::Open(const v1::Problem& problem) {
  const auto it = sweeps_.find(ProblemKey(problem));
  if (it == sweeps_.end()) {
    return absl::NotFoundError(
        "the recording does not hold this problem; it takes a real GPU");
  }
  open_ = it->second;
  kernels_.clear();
  for (const worker::RecordedKernel& kernel : open_->kernels()) {
    kernels_[ChoiceKey(kernel.choice())].recorded = &kernel;
  }
  return open_->memory();
}

absl::StatusOr<worker::Offers> Player::List(
    const worker::List& question) const {
  for (const worker::RecordedList& list : open_->lists()) {
    if (google::protobuf::util::MessageDifferencer::Equals(list.list(),
                                                           question)) {
      worker::Offers offers;
      for (const int i : list.offers()) *offers.add_offers() = open_->offers(i);
      return offers;
    }
  }
  return Unrecorded();
}

absl::StatusOr<Player::Kernel*> Player::Find(const v1::Choice& choice) {
  const auto it = kernels_.find(ChoiceKey(choice));
  if (it == kernels_.end()) return Unrecorded();
  return &it->second;
}

absl::StatusOr<worker::FirstRun> Player::Run(const v1::Choice& choice) {
  ASSIGN_OR_RETURN(const Kernel* kernel, Find(choice));
  const worker::RecordedKernel& recorded = *kernel->recorded;
  if (recorded.has_error()) return FromError(recorded.error());
  now_ += absl::Microseconds(recorded.first_run().gpu_us());
  return recorded.first_run();
}

absl::StatusOr<worker::Timings> Player::Time(const worker::Time& time) {
  worker::Timings timings;
  timings.set_disturbed(open_->disturbed());
  for (const v1::Choice& choice : time.choices()) {
    ASSIGN_OR_RETURN(Kernel * kernel, Find(choice));
    const worker::Samples& recorded = kernel->recorded->samples();
    worker::Samples& samples = *timings.add_samples();
    samples.set_host_us(recorded.host_us());
    while (samples.gpu_us_size() < time.rounds() &&
           kernel->samples_given < recorded.gpu_us_size()) {
      const float sample = recorded.gpu_us(kernel->samples_given++);
      samples.add_gpu_us(sample);
      now_ += absl::Microseconds(sample);
    }
  }
  return timings;
}

absl::StatusOr<worker::Verdict> Player::Verify(const v1::Choice& choice) {
  ASSIGN_OR_RETURN(const Kernel* kernel, Find(choice));
  if (!kernel->recorded->has_verdict()) return Unrecorded();
  return kernel->recorded->verdict();
}

absl::StatusOr<worker::Verdict> Player::Compare(const v1::Choice& choice) {
  ASSIGN_OR_RETURN(const Kernel* kernel, Find(choice));
  if (!kernel->recorded->has_comparison()) return Unrecorded();
  return kernel->recorded->comparison();
}

}  // namespace tunerd
