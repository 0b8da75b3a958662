// Short ways for the daemon's tests to ask, and to say what they expect.
#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "tests/conv/decision_matchers.h"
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
v1::Decision Ask(const DaemonProcess& daemon, int batch,
                 const std::string& rest = "");
// The same on a thread of its own.
std::future<v1::Decision> AskLater(const DaemonProcess& daemon, int batch,
                                   const std::string& rest = kWait);
// Tune's decision on it.
v1::Decision TuneOne(const DaemonProcess& daemon, int batch,
                     const std::string& rest = "");

// The stored entry of SampleProblem(batch), or an empty one.
v1::Entry StoredEntry(const DaemonProcess& daemon, int batch);

// Denies an engine for the sample problems, or lifts that.
void DenyEngine(const DaemonProcess& daemon, int engine, bool lift = false);

bool AwaitQueueDepth(const DaemonProcess& daemon, int depth);

// A connection whose unary calls the daemon takes for another user's. Null if
// this process may not change its user.
std::unique_ptr<Connection> ConnectAsAnotherUser(const DaemonProcess& daemon);

// A size from the daemon's /proc/PID/status, such as "VmHWM", in bytes.
int64_t MemoryOf(const DaemonProcess& daemon, const std::string& field);

// With the scripted worker's fastest kernel.
inline auto IsSwept() { return Picks(v1::OUTCOME_SWEPT, 2); }
inline auto IsHit() { return Picks(v1::OUTCOME_HIT, 2); }

}  // namespace tunerd
