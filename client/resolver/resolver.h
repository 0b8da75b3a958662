// Gets the daemon's decisions for the C++ library and the preload agent.
// Nothing in this folder calls cuDNN.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/call_once.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "client/job/job_log.h"
#include "client/job/settings.h"
#include "client/job/wait_ledger.h"
#include "client/resolver/answer_cache.h"
#include "client/resolver/daemon_link.h"
#include "client/resolver/decisions.h"
#include "client/resolver/frozen.h"
#include "client/resolver/size_limit.h"

namespace tunerd {

struct Query {
  std::vector<v1::Problem> problems;  // Canonical.
  v1::Constraints constraints;
  // Asks for the stored plans that fit these ids.
  std::optional<v1::TensorUids> plan_uids;
  // Asks for rewrites, unless the settings forbid them.
  bool rewrites = false;
  // Set if the query has one problem, and the SizeLimit applies to it.
  std::optional<Sizing> sizing;
};

// The caller's GPU. Its methods may call the driver, so the resolver calls them
// only when it needs the result.
class CallerDevice {
 public:
  virtual ~CallerDevice() = default;

  virtual absl::StatusOr<CallerIdentity> Identify() const = 0;

  // Fails, with the reason, if the caller must not wait now.
  virtual absl::StatusOr<SynchronizeFn> PrepareToWait() const = 0;
};

// Gets decisions from the right daemon, waits for sweeps within the job's
// budget, and never holds a job up for long. Thread-safe.
class Resolver {
 public:
  explicit Resolver(ClientSettings settings,
                    const Clock& clock = Clock::Steady());

  // Whether this process was forked from one that had already asked. It then
  // gets no decisions, and must not destroy a Resolver that it inherited.
  static bool InForkedChild();

  // Returns a decision, with alternatives, for each problem. It never fails: a
  // decision without a pick has a message that says why.
  std::vector<SharedDecision> Ask(const CallerDevice& device,
                                  const Query& query);

  // False if the caller should take the heuristic without a call of Ask; see
  // SizeLimit. Sooner or later it then calls LogUnasked.
  bool WorthAsking(const Sizing& sizing);
  void LogUnasked(const v1::Problem& problem);

  // Under TUNERD_LOG, prints what became of a decision; see ExplainSource.
  void Report(const v1::Problem& problem, const v1::Decision& decision,
              const v1::Candidate* served) const;
  // Under TUNERD_LOG, prints any other remark about a problem.
  void Report(const v1::Problem& problem, absl::string_view remark) const;

 private:
  // Problems that go into one call.
  struct Batch {
    v1::DecideRequest request;
    std::optional<Sizing> sizing;
    std::vector<v1::Decision> decisions;
    std::string socket;  // Of the daemon that was asked.
  };

  DaemonLink& LinkTo(const CallerIdentity& caller);
  void Decide(const CallerDevice& device, DaemonLink& link, Batch& batch);
  void DecideFrozen(const CallerIdentity& caller, Batch& batch);
  void GiveUp(const absl::Status& fault, Batch& batch);
  // Returns the indices of the problems that may wait for a sweep.
  std::vector<int> AdmitMisses(Batch& batch);
  void WaitForMisses(const CallerDevice& device, DaemonLink& link,
                     const std::vector<int>& misses, Batch& batch);
  absl::StatusOr<v1::DecideResponse> Wait(const CallerDevice& device,
                                          DaemonLink& link,
                                          v1::DecideRequest request);
  void WarnOnce(absl::string_view fault);

  const ClientSettings settings_;
  const Clock& clock_;
  AnswerCache answers_;
  SizeLimit size_limit_;
  WaitLedger ledger_;
  JobLog job_log_;
  std::atomic<bool> warned_ = false;
  absl::once_flag frozen_once_;
  absl::StatusOr<FrozenExport> frozen_;
  absl::Mutex mutex_;
  std::map<std::string, DaemonLink> links_ ABSL_GUARDED_BY(mutex_);  // By UUID.
  CallerIdentity last_asked_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tunerd
