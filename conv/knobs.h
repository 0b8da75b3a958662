// The knobs that the search knows by name. The numbers are those of
// cudnnBackendKnobType_t, which the daemon cannot include.
#pragma once

namespace tunerd {

inline constexpr int kKnobSplitK = 0;
inline constexpr int kKnobSplitKBuffers = 12;
inline constexpr int kKnobSplitKSlices = 17;
inline constexpr int kKnobClusterM = 27;
inline constexpr int kKnobClusterN = 28;

// Whether a knob says how a kernel is launched. The others choose the kernel.
constexpr bool IsLaunchKnob(int type) {
  return type == kKnobSplitK || type == kKnobSplitKBuffers ||
         type == kKnobSplitKSlices || type == kKnobClusterM ||
         type == kKnobClusterN;
}

}  // namespace tunerd
