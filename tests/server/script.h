// How a test directs the scripted worker, which stands for a GPU and its cuDNN.
//
// For every problem with f32 arithmetic it has these kernels, as engines and as
// algorithms:
//   0  200 us, no workspace; the heuristic's pick
//   1  100 us, 1 MiB
//   2   50 us, 5 GiB, nondeterministic
//   3   25 us; only on a cue
#pragma once

#include <string>

#include "absl/strings/str_cat.h"

namespace tunerd {

inline constexpr char kScriptedGpuName[] = "Scripted GPU";
inline constexpr char kScriptedUuid[] = "GPU-scripted";

// A cue is a file in the script's folder, and holds while that exists.
enum class Cue {
  kHold,          // Opening a problem blocks.
  kCrashAtStart,  // Before its Hello.
  kOtherRelease,
  kCrashOnOpen,
  kGpuBusy,  // Held exclusively by another process.
  kNoMemory,
  kLowMemory,  // 1.5 GiB are free.
  kDisturbed,
  kNoKernels,
  kAllWrong,
  kKernelCrashes,       // Kernel 3, with SIGSEGV.
  kKernelRuinsContext,  // Kernel 3, with a fatal error.
  kKernelHangs,         // Kernel 3.
  kCompiled,            // Kernel 0 is compiled at run time.
  kModeB,  // Kernel 3 is engine 1 with a knob, in heuristic mode B's list.
};

// The environment variable that names the script's folder.
inline constexpr char kScriptVariable[] = "TUNERD_TEST_SCRIPT";

inline std::string CuePath(const std::string& script, Cue cue) {
  return absl::StrCat(script, "/cue", static_cast<int>(cue));
}

// The worker adds the batch size of each problem that it opens, as a line.
inline std::string OpenedPath(const std::string& script) {
  return script + "/opened";
}

// And its process id, when it starts.
inline std::string WorkersPath(const std::string& script) {
  return script + "/workers";
}

}  // namespace tunerd
