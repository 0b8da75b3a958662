#include "tests/tuner/fake_gpu.h"

#include <utility>

#include "base/status.h"
#include "conv/choice.h"
#include "conv/problem.h"

namespace tunerd {

using Fault = FakeKernel::Fault;

v1::Choice EngineChoice(int64_t index, const std::map<int, int64_t>& knobs) {
  v1::Choice choice;
  choice.set_compute_type(v1::DATA_TYPE_F32);
  choice.mutable_engine()->set_index(index);
  for (const auto& [type, value] : knobs) {
    v1::Knob& knob = *choice.mutable_engine()->add_knobs();
    knob.set_type(type);
    knob.set_value(value);
  }
  return choice;
}

v1::Choice AlgorithmChoice(int id, v1::MathType math) {
  v1::Choice choice;
  choice.set_compute_type(v1::DATA_TYPE_F32);
  choice.mutable_algorithm()->set_id(id);
  choice.mutable_algorithm()->set_math_type(math);
  return choice;
}

int FakeGpu::Runs(const v1::Choice& choice) const {
  const auto it = runs_.find(ChoiceKey(choice));
  return it == runs_.end() ? 0 : it->second;
}

absl::StatusOr<worker::Result> FakeGpu::Do(const worker::Step& step,
                                           absl::Duration timeout) {
  steps.push_back(step);
  const absl::Time deadline = now_ + timeout;
  now_ += absl::Microseconds(100);
  absl::StatusOr<worker::Result> result = Dispatch(step);
  if (absl::IsDeadlineExceeded(result.status()) || now_ > deadline) {
    if (deadline != absl::InfiniteFuture()) now_ = deadline;
    problem_.reset();
    return absl::DeadlineExceededError("the worker was killed");
  }
  if (absl::IsAborted(result.status())) problem_.reset();
  return result;
}

absl::StatusOr<worker::Result> FakeGpu::Dispatch(const worker::Step& step) {
  if (before_step) RETURN_IF_ERROR(before_step(step));
  worker::Result result;
  if (step.has_open()) {
    ASSIGN_OR_RETURN(*result.mutable_memory(), Open(step.open()));
  } else if (!problem_) {
    return absl::FailedPreconditionError("no problem is open");
  } else if (step.has_list()) {
    ASSIGN_OR_RETURN(*result.mutable_offers(), List(step.list()));
  } else if (step.has_run()) {
    ASSIGN_OR_RETURN(*result.mutable_first_run(), Run(step.run()));
  } else if (step.has_time()) {
    ASSIGN_OR_RETURN(*result.mutable_timings(), Time(step.time()));
  } else if (step.has_verify()) {
    ASSIGN_OR_RETURN(*result.mutable_verdict(), Verify(step.verify()));
  } else if (step.has_compare()) {
    ASSIGN_OR_RETURN(*result.mutable_verdict(), Compare(step.compare()));
  } else if (step.has_probe()) {
    ASSIGN_OR_RETURN(*result.mutable_first_run(), Probe(step.probe()));
  } else if (step.has_serialize()) {
    v1::Plan& plan = *result.mutable_plan();
    *plan.mutable_choice() = step.serialize();
    plan.mutable_uids()->set_x('x');
    plan.mutable_uids()->set_w('w');
    plan.mutable_uids()->set_y('y');
    plan.set_json("plan of " + ChoiceKey(step.serialize()));
  } else {
    problem_.reset();
    *result.mutable_memory() = memory_;
  }
  return result;
}

absl::StatusOr<worker::Memory> FakeGpu::Open(const worker::Open& open) {
  const uint64_t spare =
      free_bytes - std::min(free_bytes, open.reserve_bytes());
  const auto limit =
      static_cast<uint64_t>(static_cast<double>(spare) * open.fraction());
  const auto tensors = static_cast<uint64_t>(TensorBytes(open.problem()));
  if (tensors > limit) {
    return absl::ResourceExhaustedError("the tensors do not fit");
  }
  problem_ = open.problem();
  memory_.set_free_bytes(free_bytes);
  memory_.set_total_bytes(total_bytes);
  memory_.set_limit_bytes(limit);
  memory_.set_workspace_bytes(limit - tensors);
  return memory_;
}

absl::StatusOr<worker::Offers> FakeGpu::List(const worker::List& list) {
  worker::Offers offers;
  if (list.source() == worker::List::SOURCE_ENGINES) {
    offers.mutable_offers()->Assign(engines.begin(), engines.end());
    for (worker::Offer& offer : *offers.mutable_offers()) {
      if (!list.has_recipe()) break;
      *offer.mutable_choice() = RewriteOf(list.recipe(), offer.choice());
    }
    return offers;
  }
  const bool legacy = problem_->api() == v1::API_LEGACY;
  const bool find = list.source() == worker::List::SOURCE_FIND;
  const bool all = legacy && list.source() != worker::List::SOURCE_HEURISTIC;
  for (const FakeKernel& kernel :
       list.has_recipe() ? RewritesOf(list.recipe()) : kernels) {
    const v1::Choice& choice = kernel.choice;
    const bool fma = choice.algorithm().math_type() == v1::MATH_TYPE_FMA;
    if (choice.has_algorithm() != legacy || fma != list.fma() ||
        choice.compute_type() != list.compute_type() ||
        (!all && kernel.list != list.source())) {
      continue;
    }
    if (find) RETURN_IF_ERROR(Execute(kernel).status());
    worker::Offer& offer = *offers.add_offers();
    *offer.mutable_choice() = choice;
    *offer.mutable_notes() = kernel.notes;
  }
  return offers;
}

std::vector<FakeKernel> FakeGpu::RewritesOf(const v1::Recipe& recipe) const {
  if (!inner_kernels) return {};
  std::vector<FakeKernel> rewrites = inner_kernels(recipe);
  for (FakeKernel& kernel : rewrites) {
    kernel.choice = RewriteOf(recipe, kernel.choice);
  }
  return rewrites;
}

absl::StatusOr<FakeKernel> FakeGpu::Find(const v1::Choice& choice) const {
  std::optional<FakeKernel> found;
  for (const FakeKernel& kernel :
       IsRewrite(choice) ? RewritesOf(choice.rewrite().recipe()) : kernels) {
    if (ChoiceKey(kernel.choice) == ChoiceKey(choice)) found = kernel;
  }
  if (!found && model) found = model(choice);
  if (!found || found->fault == Fault::kRefused) {
    return absl::UnimplementedError("CUDNN_STATUS_NOT_SUPPORTED");
  }
  found->choice = choice;
  return *found;
}

absl::StatusOr<float> FakeGpu::Execute(const FakeKernel& kernel) {
  const int run = ++runs_[ChoiceKey(kernel.choice)];
  if (kernel.fault == Fault::kCrash) return KernelFault("illegal address");
  if (kernel.fault == Fault::kHang) return absl::DeadlineExceededError("hung");
  if (kernel.fault == Fault::kError)
    return absl::InternalError("EXECUTION_FAILED");
  const int64_t engine = EngineOf(kernel.choice).index();
  const bool cached = std::exchange(last_engine_, engine) == engine;
  const bool stumbles = kernel.slow_every > 0 && run % kernel.slow_every == 0;
  const double time_us =
      (stumbles ? 1.3 : 1) * (kernel.time_us + (cached ? 0 : fetch_code_us)) *
      (run == kernel.slow_run ? 1.6 : 1) * (run % 2 == 0 ? 1 + seesaw : 1) *
      (1 + noise * std::normal_distribution<>()(random_)) *
      (1 + slowdown_per_second * absl::ToDoubleSeconds(now_ - absl::Time()));
  now_ += absl::Microseconds(time_us);
  return static_cast<float>(time_us);
}

absl::StatusOr<worker::FirstRun> FakeGpu::Run(const v1::Choice& choice) {
  ASSIGN_OR_RETURN(const FakeKernel kernel, Find(choice));
  worker::FirstRun run;
  run.set_workspace_bytes(kernel.workspace_bytes);
  *run.mutable_notes() = kernel.notes;
  run.set_disturbed(disturbed);
  if (kernel.workspace_bytes > memory_.workspace_bytes()) {
    run.mutable_failure()->set_cause(v1::Failure::CAUSE_NO_MEMORY);
    return run;
  }
  ASSIGN_OR_RETURN(const float time_us, Execute(kernel));
  run.set_gpu_us(time_us * 1.02F + 3);  // Cold caches.
  if (kernel.fault == Fault::kWrongResult) {
    run.mutable_failure()->set_cause(v1::Failure::CAUSE_WRONG_RESULT);
  } else if (kernel.fault == Fault::kOverrun) {
    run.mutable_failure()->set_cause(v1::Failure::CAUSE_OVERRUN);
  }
  return run;
}

absl::StatusOr<worker::FirstRun> FakeGpu::Probe(const worker::Probe& probe) {
  ASSIGN_OR_RETURN(const FakeKernel kernel, Find(probe.choice()));
  if (kernel.fault == Fault::kCrash) return KernelFault("illegal address");
  if (kernel.fault == Fault::kHang) return absl::DeadlineExceededError("hung");
  const double time_us =
      std::max(kernel.least_us,
               kernel.time_us * Flops(probe.slice()) / Flops(*problem_));
  now_ += absl::Microseconds(time_us);
  worker::FirstRun run;
  run.set_gpu_us(static_cast<float>(time_us));
  return run;
}

absl::StatusOr<worker::Verdict> FakeGpu::Compare(
    const worker::Compare& compare) {
  ASSIGN_OR_RETURN(const FakeKernel trusted, Find(compare.trusted()));
  ASSIGN_OR_RETURN(const FakeKernel kernel, Find(compare.choice()));
  RETURN_IF_ERROR(Execute(trusted).status());
  RETURN_IF_ERROR(Execute(kernel).status());
  worker::Verdict verdict;
  if (kernel.fault == Fault::kWrongBorder) {
    verdict.mutable_failure()->set_cause(v1::Failure::CAUSE_WRONG_RESULT);
  }
  return verdict;
}

absl::StatusOr<worker::Timings> FakeGpu::Time(const worker::Time& time) {
  worker::Timings timings;
  timings.set_disturbed(disturbed);
  for (int round = -time.warmup(); round < time.rounds(); ++round) {
    for (int i = 0; i < time.choices_size(); ++i) {
      ASSIGN_OR_RETURN(const FakeKernel kernel, Find(time.choices(i)));
      if (kernel.fault == Fault::kCrashWhenTimed) {
        return KernelFault("illegal address");
      }
      ASSIGN_OR_RETURN(const float time_us, Execute(kernel));
      if (round < 0) continue;
      if (round == 0) {
        timings.add_samples()->set_host_us(static_cast<float>(kernel.host_us));
      }
      timings.mutable_samples(i)->add_gpu_us(time_us);
    }
  }
  return timings;
}

absl::StatusOr<worker::Verdict> FakeGpu::Verify(const v1::Choice& choice) {
  ASSIGN_OR_RETURN(const FakeKernel kernel, Find(choice));
  worker::Verdict verdict;
  verdict.mutable_check()->set_samples(1);
  if (kernel.notes.nondeterministic()) return verdict;
  RETURN_IF_ERROR(Execute(kernel).status());
  verdict.mutable_check()->set_repeated(true);
  if (kernel.fault == Fault::kNotRepeatable) {
    verdict.mutable_failure()->set_cause(v1::Failure::CAUSE_NOT_REPEATABLE);
  }
  return verdict;
}

}  // namespace tunerd
