// The part of NVML that tunerd uses. It is declared here because nvml.h is
// absent on most machines; NVML keeps the ABI of each versioned name.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tunerd::nvml {

enum Result : int {
  kSuccess = 0,
  kNotSupported = 3,
  kNoPermission = 4,
  kNotFound = 6,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
  kVersionMismatch = 18,
};

inline constexpr int kComputeExclusiveProcess = 3;
inline constexpr unsigned kMigEnabled = 1;
inline constexpr unsigned kMaxText = 96;  // A name, a UUID or a version.

using Device = struct OpaqueDevice*;

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

// Unlike in Memory, `used` leaves out what the driver reserves for itself.
struct MemoryV2 {
  unsigned version = sizeof(MemoryV2) | (2U << 24);
  uint64_t total = 0;
  uint64_t reserved = 0;
  uint64_t free = 0;
  uint64_t used = 0;
};

struct Process {
  unsigned pid;
  uint64_t used_bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

// NVML, initialized for as long as this lives. It holds the GPUs' device files
// open, which blocks a GPU reset: keep it for one question only.
class Session {
 public:
  // Without a working driver, returns FailedPrecondition and names the fix.
  static absl::StatusOr<std::unique_ptr<const Session>> Open();

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // FailedPrecondition, naming `what` was asked for, unless it is kSuccess.
  absl::Status Check(Result result, absl::string_view what) const;

  Result (*driver_version)(char* text, unsigned size) = nullptr;
  Result (*cuda_version)(int* version) = nullptr;
  Result (*count)(unsigned* count) = nullptr;
  Result (*by_index)(unsigned index, Device* device) = nullptr;
  Result (*by_uuid)(const char* uuid, Device* device) = nullptr;
  Result (*uuid)(Device, char* text, unsigned size) = nullptr;
  Result (*name)(Device, char* text, unsigned size) = nullptr;
  Result (*mig_mode)(Device, unsigned* current, unsigned* pending) = nullptr;
  Result (*max_slices)(Device, unsigned* count) = nullptr;
  Result (*slice)(Device, unsigned index, Device* slice) = nullptr;
  Result (*memory)(Device, Memory* memory) = nullptr;
  Result (*memory_v2)(Device, MemoryV2* memory) = nullptr;  // May stay null.
  Result (*compute_mode)(Device, int* mode) = nullptr;
  Result (*processes)(Device, unsigned* count, Process* processes) = nullptr;

 private:
  Session() = default;

  absl::Status Load();

  Result (*init_)() = nullptr;
  Result (*shutdown_)() = nullptr;
  const char* (*error_string_)(Result) = nullptr;
  bool initialized_ = false;
};

}  // namespace tunerd::nvml
