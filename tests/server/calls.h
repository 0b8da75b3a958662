// Short ways for the daemon's tests to ask, and to say what they expect.
#pragma once

#include <cstdint>
#include <future>
#include <string>
#include <vector>

#include "tests/host/machine.h"
#include "tests/server/daemon.h"

namespace tunerd {

// `rest` is more of the request, in text format.
v1::DecideRequest DecideOn(const std::vector<int>& batches,
                           const std::string& rest = "");
v1::TuneRequest TuneOn(const std::vector<int>& batches,
                       const std::string& rest = "");

inline constexpr char kWait[] = "on_miss: ON_MISS_WAIT";

// The decision on SampleProblem(batch). Fails the test if the call does.
v1::Decision Ask(const Daemon& daemon, int batch, const std::string& rest = "");
// The same on a thread of its own.
std::future<v1::Decision> AskLater(const Daemon& daemon, int batch,
                                   const std::string& rest = kWait);
// Tune's decision on it.
v1::Decision TuneOne(const Daemon& daemon, int batch,
                     const std::string& rest = "");

// The stored entry of SampleProblem(batch), or an empty one.
v1::Entry StoredEntry(const Daemon& daemon, int batch);

// Denies an engine for the sample problems, or lifts that.
void DenyEngine(const Daemon& daemon, int engine, bool lift = false);

bool AwaitQueueDepth(const Daemon& daemon, int depth);

MATCHER_P2(Picks, outcome, engine, "") {
  *result_listener << arg.ShortDebugString();
  return arg.outcome() == outcome && arg.pick().choice().has_engine() &&
         arg.pick().choice().engine().index() == engine;
}

// With the scripted worker's fastest kernel.
inline auto IsSwept() { return Picks(v1::OUTCOME_SWEPT, 2); }
inline auto IsHit() { return Picks(v1::OUTCOME_HIT, 2); }

MATCHER_P2(Misses, reason, text, "") {
  *result_listener << arg.ShortDebugString();
  return arg.outcome() == v1::OUTCOME_MISS && arg.miss_reason() == reason &&
         !arg.has_pick() && arg.message().find(text) != std::string::npos;
}

MATCHER_P2(Errs, code, text, "") {
  *result_listener << arg.ShortDebugString();
  return arg.outcome() == v1::OUTCOME_ERROR &&
         arg.error_code() == static_cast<int>(code) &&
         arg.message().find(text) != std::string::npos;
}

}  // namespace tunerd
