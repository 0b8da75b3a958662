#include "tuner/worker/gpu_runner.h"

#include <optional>

#include "base/clock.h"
#include "base/status.h"
#include "tuner/worker/cuda_inspector.h"
#include "tuner/worker/open_problem.h"

namespace tunerd {
namespace {

// What lasts from one problem to the next.
struct GpuContext {
  Stream stream;
  std::shared_ptr<cudnnContext> handle;
  std::unique_ptr<Inspector> inspector;
  Stopwatch stopwatch;
};

absl::StatusOr<GpuContext> NewGpuContext(const Cudnn& cudnn) {
  RETURN_IF_ERROR(CheckCuda(cudaSetDevice(0), "making a CUDA context"));
  ASSIGN_OR_RETURN(Stream stream, NewStream());
  cudnnHandle_t raw = nullptr;
  RETURN_IF_ERROR(cudnn.Check(cudnn.Create(&raw), "starting cuDNN"));
  std::shared_ptr<cudnnContext> handle(raw, cudnn.Destroy);
  RETURN_IF_ERROR(
      cudnn.Check(cudnn.SetStream(raw, stream.get()), "starting cuDNN"));
  ASSIGN_OR_RETURN(auto inspector, NewCudaInspector(stream.get()));
  ASSIGN_OR_RETURN(Stopwatch stopwatch, Stopwatch::Create(stream.get()));
  return GpuContext{std::move(stream), std::move(handle), std::move(inspector),
                    std::move(stopwatch)};
}

class GpuRunner : public Runner {
 public:
  GpuRunner(const Cudnn& cudnn, decltype(&Catalog::Create) new_catalog)
      : cudnn_(cudnn), new_catalog_(new_catalog) {}

  absl::StatusOr<worker::Result> Do(const worker::Step& step,
                                    absl::Duration /*timeout*/) override {
    absl::StatusOr<worker::Result> result = Dispatch(step);
    if (result.ok() || !context_) return result;
    // Leave nothing in flight, and learn whether the context has survived.
    RETURN_IF_ERROR(context_->stopwatch.Finish().status());
    cudaGetLastError();
    return result;
  }

  absl::Time Now() const override { return Clock::Steady().Now(); }

 private:
  absl::StatusOr<worker::Result> Dispatch(const worker::Step& step) {
    worker::Result result;
    if (step.has_open()) {
      ASSIGN_OR_RETURN(*result.mutable_memory(), Open(step.open()));
    } else if (open_ == nullptr) {
      return absl::FailedPreconditionError("no problem is open");
    } else if (step.has_list()) {
      ASSIGN_OR_RETURN(*result.mutable_offers(), open_->List(step.list()));
    } else if (step.has_run()) {
      ASSIGN_OR_RETURN(*result.mutable_first_run(), open_->Run(step.run()));
    } else if (step.has_time()) {
      ASSIGN_OR_RETURN(*result.mutable_timings(), open_->Time(step.time()));
    } else if (step.has_verify()) {
      ASSIGN_OR_RETURN(*result.mutable_verdict(), open_->Verify(step.verify()));
    } else if (step.has_compare()) {
      ASSIGN_OR_RETURN(*result.mutable_verdict(),
                       open_->Compare(step.compare()));
    } else if (step.has_probe()) {
      const auto slice =
          new_catalog_(cudnn_, context_->handle.get(), step.probe().slice());
      ASSIGN_OR_RETURN(*result.mutable_first_run(),
                       open_->Probe(*slice, step.probe().choice()));
    } else if (step.has_serialize()) {
      ASSIGN_OR_RETURN(*result.mutable_plan(),
                       open_->Serialize(step.serialize()));
    } else {
      open_.reset();
      ASSIGN_OR_RETURN(*result.mutable_memory(), ReadMemory());
    }
    return result;
  }

  absl::StatusOr<worker::Memory> Open(const worker::Open& open) {
    open_.reset();
    if (!context_) {
      ASSIGN_OR_RETURN(context_, NewGpuContext(cudnn_));
    }
    ASSIGN_OR_RETURN(
        open_,
        OpenProblem::Create(
            open, new_catalog_(cudnn_, context_->handle.get(), open.problem()),
            *context_->inspector, context_->stopwatch));
    return open_->memory();
  }

  const Cudnn& cudnn_;
  decltype(&Catalog::Create) new_catalog_;
  std::optional<GpuContext> context_;
  std::unique_ptr<OpenProblem> open_;
};

}  // namespace

std::unique_ptr<Runner> NewGpuRunner(const Cudnn& cudnn,
                                     decltype(&Catalog::Create) new_catalog) {
  return std::make_unique<GpuRunner>(cudnn, new_catalog);
}

}  // namespace tunerd
