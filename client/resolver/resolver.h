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
#include "client/resolver/layer_cache.h"

namespace tunerd {

struct Query {
  std::vector<v1::Problem> problems;  // Canonical.
  v1::Constraints constraints;
  // Asks for the stored plans that fit these ids.
  std::optional<v1::TensorUids> plan_uids;
  // Asks for rewrites, unless the settings forbid them.
  bool rewrites = false;
  // Asks for the answers of nearest sizes, likewise.
  bool nearest = false;
  // As in job::Record.
  bool rebuilds_plans = false;
  // Waits for no sweep, but notes in the job's log where a deep one is wanted.
  bool defers_sweeps = false;
};

struct Resolution {
  SharedDecision decision;
  // Where to count the problem's executions. Null if it is not in a job's log.
  Usage* usage = nullptr;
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

  // The same for a query of one problem.
  Resolution AskOne(const CallerDevice& device, const Query& query);

  // Has the daemon sweep `problem`, which got the answer of a nearest size,
  // when the GPU is free. It waits for nothing but the daemon's reply. Does
  // nothing in a job that skips misses or is frozen.
  void SweepLater(const CallerDevice& device, const v1::Problem& problem);

  const ClientSettings& settings() const { return settings_; }

  // Whether a caller whom `decision` gave no kernel must fail, because the job
  // is strict. If so, it prints why.
  bool FailsOnMiss(const v1::Problem& problem,
                   const v1::Decision& decision) const;

  // Under TUNERD_LOG, prints what became of a decision; see ExplainSource.
  void Report(const v1::Problem& problem, const v1::Decision& decision,
              const v1::Candidate* served) const;
  // Under TUNERD_LOG, prints any other remark about a problem.
  void Report(const v1::Problem& problem, absl::string_view remark) const;

 private:
  // Under which a question's answer is remembered.
  struct QuestionKeys {
    QuestionKeys(const CallerIdentity& caller, const v1::DecideRequest& request,
                 const v1::Problem& problem);

    std::string exact;
    std::optional<std::string> layer;  // Only if nearest sizes are asked for.
    InputSize size;
  };

  // Problems that go into one call.
  struct Batch {
    v1::DecideRequest request;
    bool waits = false;  // For the sweeps that may help.
    std::vector<v1::Decision> decisions;
    std::string socket;        // Of the daemon that was asked.
    bool out_of_time = false;  // The job may wait no more.
  };

  std::vector<Resolution> Resolve(const CallerDevice& device,
                                  const Query& query);
  void Remember(const QuestionKeys& keys, const Batch& batch,
                const SharedDecision& decision);

  DaemonLink& LinkTo(const CallerIdentity& caller);
  void Decide(const CallerDevice& device, DaemonLink& link, Batch& batch);
  void DecideFrozen(const CallerIdentity& caller, Batch& batch);
  void GiveUp(const absl::Status& fault, Batch& batch);
  void WaitForMisses(const CallerDevice& device, DaemonLink& link,
                     const std::vector<int>& misses, Batch& batch);
  absl::StatusOr<v1::DecideResponse> Wait(const CallerDevice& device,
                                          DaemonLink& link, absl::Duration left,
                                          v1::DecideRequest request);
  void WarnOnce(absl::string_view fault);

  const ClientSettings settings_;
  const Clock& clock_;
  AnswerCache answers_;
  LayerCache layers_;
  WaitLedger ledger_;
  JobLog job_log_;
  std::atomic<bool> warned_ = false;
  absl::once_flag frozen_once_;
  absl::StatusOr<FrozenExport> frozen_;
  absl::Mutex mutex_;
  std::map<std::string, DaemonLink> links_ ABSL_GUARDED_BY(mutex_);  // By UUID.
};

}  // namespace tunerd
