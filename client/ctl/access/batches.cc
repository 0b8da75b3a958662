#include "client/ctl/access/batches.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "client/ctl/output/tables.h"
#include "conv/decision.h"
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

// The answers to a list, which come in any order and are passed on in the
// list's.
class AnswerSequence {
 public:
  AnswerSequence(size_t size, const Answer& open, const AnswerVisitor& visit)
      : answers_(size, open), settled_(size), visit_(visit) {}

  Answer& operator[](size_t i) { return answers_[i]; }

  // Declares that answer `i` will not change.
  void Settle(size_t i) {
    settled_[i] = true;
    for (; next_ < answers_.size() && settled_[next_]; ++next_) {
      if (visit_) visit_(next_, answers_[next_]);
    }
  }

  // Settles the rest. Those that are still open become `error`.
  std::vector<Answer> Finish(const absl::Status& error) && {
    while (next_ < answers_.size()) {
      if (IsOpen(answers_[next_])) {
        answers_[next_].decision = ErrorDecision(
            absl::Status(error.code(), ValidUtf8(error.message())));
      }
      Settle(next_);
    }
    return std::move(answers_);
  }

 private:
  std::vector<Answer> answers_;
  std::vector<bool> settled_;
  size_t next_ = 0;  // The first that has not been passed on.
  const AnswerVisitor& visit_;
};

}  // namespace

absl::StatusOr<std::vector<Answer>> DecideAll(const TunerClient& tuner,
                                              v1::DecideRequest request,
                                              absl::Span<const Case> cases) {
  *request.mutable_caller() = tuner.caller;
  request.set_want_rewrites(true);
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

TunedList TuneAll(const TunerClient& tuner, v1::TuneRequest request,
                  absl::Span<const Case> cases, Console& out,
                  const AnswerVisitor& visit) {
  *request.mutable_caller() = tuner.caller;
  request.set_want_rewrites(true);
  const v1::Limits& limits = tuner.daemon.status.limits();
  // Half of the queue is left to the jobs that share it.
  const size_t batch_size =
      std::clamp(limits.max_queue() / 2, 1, BatchSize(limits));
  AnswerSequence answers(cases.size(), OpenAnswer(tuner), visit);
  std::deque<size_t> waiting(cases.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  size_t done = 0;
  const auto show_progress = [&](const Case& c) {
    out.Flush();
    out.ShowProgress(done, cases.size(),
                     Name(c.layer.pass) + " " + DescribeLayer(c));
  };
  absl::Status status;
  while (status.ok() && !waiting.empty()) {
    std::vector<size_t> batch;
    request.clear_problems();
    for (; !waiting.empty() && batch.size() < batch_size; waiting.pop_front()) {
      batch.push_back(waiting.front());
      *request.add_problems() = cases[waiting.front()].problem;
    }
    const size_t done_before = done;
    show_progress(cases[batch.front()]);
    // The daemon limits each sweep's time, but not how many other clients'
    // sweeps run first.
    status = tuner.daemon.connection->Tune(
        request, absl::InfiniteDuration(), [&](const v1::TuneResponse& step) {
          if (static_cast<size_t>(step.index()) >= batch.size()) return;
          const size_t i = batch[step.index()];
          if (step.has_decision()) {
            Fill(step, step.decision(), answers[i]);
            if (!WasTurnedAway(answers[i])) {
              ++done;
              answers.Settle(i);
            }
          }
          show_progress(cases[i]);
        });
    // Cases that found the queue full are sent again while the queue makes
    // progress.
    // NOLINTNEXTLINE(modernize-loop-convert): Clang 16 lacks GCC's views.
    for (auto i = batch.rbegin(); i != batch.rend(); ++i) {
      if (!WasTurnedAway(answers[*i])) continue;
      if (done > done_before) {
        waiting.push_front(*i);
      } else {
        answers.Settle(*i);
      }
    }
  }
  return {std::move(answers).Finish(
              status.ok() ? absl::InternalError("the daemon gave no answer")
                          : status),
          status};
}

}  // namespace tunerd::ctl
