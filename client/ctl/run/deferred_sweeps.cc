#include "client/ctl/run/deferred_sweeps.h"

#include <algorithm>

#include "base/clock.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "client/ctl/run/route.h"
#include "client/rpc/connection.h"
#include "conv/key.h"

namespace tunerd::ctl {
namespace {

// A sweep goes on when a wait ends, so a long wait can be made of short ones.
constexpr absl::Duration kShortWait = absl::Seconds(1);

// The daemon has the cases queued as background work. Between calls for single
// cases it would begin another, and restart its worker for the next call.
constexpr int kCasesInCall = 128;

}  // namespace

DeferredSweeps::DeferredSweeps(absl::Span<const job::Record> log) {
  for (const job::Record& record : log) {
    if (!record.sweep_deferred()) continue;
    open_[{record.socket(), record.cudnn().dir()}].emplace(
        ProblemKey(record.problem()), record);
  }
}

size_t DeferredSweeps::size() const {
  size_t count = 0;
  for (const auto& [daemon, cases] : open_) count += cases.size();
  return count;
}

absl::Status DeferredSweeps::Await(absl::Duration budget,
                                   absl::FunctionRef<bool()> interrupted) {
  const absl::Time deadline = Clock::Steady().Now() + budget;
  for (auto& [daemon, cases] : open_) {
    while (!cases.empty()) {
      if (interrupted()) return absl::CancelledError("interrupted");
      const absl::Duration left = deadline - Clock::Steady().Now();
      if (left <= absl::ZeroDuration()) {
        return absl::DeadlineExceededError("--max-wait is used up");
      }
      RETURN_IF_ERROR(WaitBriefly(cases, std::min(left, kShortWait)));
    }
  }
  return first_miss_;
}

absl::Status DeferredSweeps::WaitBriefly(Cases& cases, absl::Duration wait) {
  const job::Record& route = cases.begin()->second;
  RETURN_IF_ERROR(EnsureListening(route));
  v1::DecideRequest request;
  *request.mutable_caller()->mutable_cudnn() = route.cudnn();
  request.set_on_miss(v1::ON_MISS_WAIT);
  *request.mutable_max_wait() = ToProto(wait);
  for (const auto& [key, record] : cases) {
    *request.add_problems() = record.problem();
    if (request.problems_size() == kCasesInCall) break;
  }
  ASSIGN_OR_RETURN(
      const v1::DecideResponse response,
      Connection(route.socket()).Decide(request, wait + kRouteTimeout));
  if (response.decisions_size() != request.problems_size()) {
    return absl::InternalError("the daemon answered another question");
  }
  auto asked = cases.begin();
  for (const v1::Decision& decision : response.decisions()) {
    if (decision.miss_reason() == v1::MISS_REASON_WAIT_EXPIRED) {
      ++asked;
      continue;
    }
    if (!decision.has_pick()) {
      first_miss_.Update(absl::UnavailableError(decision.message()));
    }
    asked = cases.erase(asked);
  }
  return absl::OkStatus();
}

}  // namespace tunerd::ctl
