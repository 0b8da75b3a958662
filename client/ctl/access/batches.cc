#include "client/ctl/access/batches.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "client/ctl/output/tables.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

// An upper bound on the serialized size of a canonical problem.
constexpr int kProblemBytes = 512;

int BatchSize(const v1::Limits& limits) {
  // Half of a message is left to its other fields.
  return std::max(1, std::min(limits.max_batch(),
                              limits.max_message_bytes() / 2 / kProblemBytes));
}

bool IsOpen(const Answer& answer) {
  return answer.decision.outcome() == v1::OUTCOME_UNSPECIFIED;
}

bool WasTurnedAway(const Answer& answer) {
  return answer.decision.miss_reason() == v1::MISS_REASON_OVERLOADED;
}

// An answer that is still to come.
Answer OpenAnswer(const TunerClient& tuner) {
  return {tuner.daemon.status.device(), tuner.caller.cudnn().version()};
}

// Copies the device and the cuDNN from `response`, if it has them.
template <typename Response>
void Fill(const Response& response, const v1::Decision& decision,
          Answer& answer) {
  if (response.has_device()) answer.device = response.device();
  if (response.cudnn().version() != 0) answer.cudnn = response.cudnn();
  answer.decision = decision;
}

}  // namespace

absl::StatusOr<std::vector<Answer>> DecideAll(const TunerClient& tuner,
                                              v1::DecideRequest request,
                                              absl::Span<const Case> cases) {
  *request.mutable_caller() = tuner.caller;
  const size_t batch_size = BatchSize(tuner.daemon.status.limits());
  std::vector<Answer> answers;
  while (answers.size() < cases.size()) {
    request.clear_problems();
    for (const Case& c : cases.subspan(answers.size(), batch_size)) {
      *request.add_problems() = c.problem;
    }
    ASSIGN_OR_RETURN(const v1::DecideResponse response,
                     tuner.daemon.connection->Decide(request, kCallTimeout));
    if (response.decisions_size() != request.problems_size()) {
      return absl::InternalError("the daemon did not answer every problem");
    }
    for (const v1::Decision& decision : response.decisions()) {
      Fill(response, decision, answers.emplace_back(OpenAnswer(tuner)));
    }
  }
  return answers;
}

TuneProgress ProgressBar(size_t total, Console& out) {
  return [total, &out](size_t done, const Case& c) {
    out.ShowProgress(done, total, Name(c.layer.pass) + " " + DescribeLayer(c));
  };
}

std::vector<Answer> TuneAll(const TunerClient& tuner, v1::TuneRequest request,
                            absl::Span<const Case> cases,
                            const TuneProgress& progress) {
  *request.mutable_caller() = tuner.caller;
  const v1::Limits& limits = tuner.daemon.status.limits();
  // Half of the queue is left to the jobs that share it.
  const size_t batch_size =
      std::clamp(limits.max_queue() / 2, 1, BatchSize(limits));
  std::vector<Answer> answers(cases.size(), OpenAnswer(tuner));
  std::deque<size_t> waiting(cases.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  size_t done = 0;
  absl::Status status;
  while (status.ok() && !waiting.empty()) {
    std::vector<size_t> batch;
    request.clear_problems();
    for (; !waiting.empty() && batch.size() < batch_size; waiting.pop_front()) {
      batch.push_back(waiting.front());
      *request.add_problems() = cases[waiting.front()].problem;
    }
    const size_t done_before = done;
    progress(done, cases[batch.front()]);
    // The daemon limits each sweep's time, but not how many other clients'
    // sweeps run first.
    status = tuner.daemon.connection->Tune(
        request, absl::InfiniteDuration(), [&](const v1::TuneResponse& step) {
          if (static_cast<size_t>(step.index()) >= batch.size()) return;
          const size_t i = batch[step.index()];
          if (step.has_decision()) {
            Fill(step, step.decision(), answers[i]);
            if (!WasTurnedAway(answers[i])) ++done;
          }
          progress(done, cases[i]);
        });
    // Cases that found the queue full are sent again while the queue makes
    // progress.
    for (const size_t i : batch) {
      if (done > done_before && WasTurnedAway(answers[i])) waiting.push_back(i);
    }
  }
  if (status.ok()) status = absl::InternalError("the daemon gave no answer");
  for (Answer& answer : answers) {
    if (!IsOpen(answer)) continue;
    answer.decision.set_outcome(v1::OUTCOME_ERROR);
    answer.decision.set_error_code(status.raw_code());
    answer.decision.set_message(ValidUtf8(status.message()));
  }
  return answers;
}

}  // namespace tunerd::ctl
