#include "tuner/worker/arena.h"

#include <algorithm>

#include "base/integers.h"
#include "base/status.h"
#include "base/units.h"
#include "conv/problem.h"

namespace tunerd {
namespace {

// Frameworks' allocators give this alignment, so jobs will run with it.
constexpr uint64_t kAllocatorAlignment = 512;
// Growing the workspace costs a millisecond, so it is done seldom.
constexpr uint64_t kFirstWorkspace = uint64_t{32} << 20;
// This is not a power of two, so that placements differ in many bits of their
// addresses.
constexpr uint64_t kPlacementGap = 1803 * kAllocatorAlignment;
// With only four placements, the ratio of two kernels' times differs three
// times as much from one process to the next.
constexpr uint64_t kPlacements = 16;

// The extra memory that makes timing fair. It is used only if it fits.
struct Extras {
  uint64_t placements = 1;
  uint64_t ballast_bytes = 0;
};

absl::StatusOr<Extras> ExtrasFor(uint64_t tensor_bytes, uint64_t room) {
  int size = 0;
  RETURN_IF_ERROR(
      CheckCuda(cudaDeviceGetAttribute(&size, cudaDevAttrL2CacheSize, 0),
                "reading the size of the L2 cache"));
  const auto cache_bytes = static_cast<uint64_t>(size);
  if (room < 4 * cache_bytes + 2 * kPlacements * kPlacementGap) return Extras{};
  // A large GPU's cache has two halves, and data that is read may take room in
  // both.
  if (tensor_bytes <= cache_bytes / 2) return Extras{.placements = kPlacements};
  return Extras{.ballast_bytes = cache_bytes};
}

}  // namespace

absl::StatusOr<worker::Memory> ReadMemory() {
  size_t free = 0;
  size_t total = 0;
  RETURN_IF_ERROR(CheckCuda(cudaMemGetInfo(&free, &total), "reading memory"));
  worker::Memory memory;
  memory.set_free_bytes(free);
  memory.set_total_bytes(total);
  return memory;
}

absl::StatusOr<Arena> Arena::Create(const worker::Open& open) {
  const v1::Problem& problem = open.problem();
  uint64_t end = kGuardBytes;
  const auto place = [&](const v1::Tensor& tensor) {
    // A tensor with a small alignment is shifted, so that it is not better
    // aligned by chance.
    const uint64_t offset =
        end + (tensor.alignment() < kMaxAlignment ? tensor.alignment() : 0);
    end = CeilTo(offset + Span(tensor) * ElementBytes(problem.dtype()),
                 kAllocatorAlignment) +
          kGuardBytes;
    return offset;
  };
  const uint64_t offsets[] = {place(problem.x()), place(problem.w()),
                              place(problem.y())};

  Arena arena;
  ASSIGN_OR_RETURN(arena.memory_, ReadMemory());
  const uint64_t free = arena.memory_.free_bytes();
  const auto limit = static_cast<uint64_t>(
      static_cast<double>(free - std::min(free, open.reserve_bytes())) *
      open.fraction());
  const uint64_t needed = end + 2 * kGuardBytes;
  if (needed > limit) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the tensors need ", FormatBytes(needed), ", but a sweep may use ",
        FormatBytes(limit), " of the GPU's ", FormatBytes(free), " free"));
  }
  ASSIGN_OR_RETURN(const Extras extras, ExtrasFor(end, limit - needed));
  // The placements after the first overlap each other.
  const auto start_of = [end](uint64_t placement) {
    return placement == 0 ? 0 : end + placement * kPlacementGap;
  };
  const uint64_t extra_bytes =
      start_of(extras.placements - 1) + extras.ballast_bytes;
  arena.workspace_play_ = (extras.placements - 1) * kPlacementGap;
  arena.memory_.set_limit_bytes(limit);
  arena.memory_.set_workspace_bytes(limit - needed - extra_bytes -
                                    arena.workspace_play_);
  ASSIGN_OR_RETURN(arena.tensor_block_, NewDeviceMemory(end + extra_bytes));
  arena.ballast_ = {arena.tensor_block_.get() + end, extras.ballast_bytes};
  for (uint64_t i = 0; i < extras.placements; ++i) {
    char* base = arena.tensor_block_.get() + start_of(i);
    arena.placements_.push_back(
        {base + offsets[0], base + offsets[1], base + offsets[2]});
  }
  return arena;
}

absl::StatusOr<Workspace> Arena::Reserve(uint64_t bytes, size_t placement) {
  const uint64_t most = memory_.workspace_bytes();
  if (bytes > most) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it needs a workspace of ", FormatBytes(bytes), ", and ",
                     FormatBytes(most), " were left for one"));
  }
  if (workspace_block_ == nullptr || bytes > capacity_) {
    workspace_block_.reset();
    capacity_ = std::min(std::max(bytes + bytes / 4, kFirstWorkspace), most);
    ASSIGN_OR_RETURN(
        workspace_block_,
        NewDeviceMemory(capacity_ + workspace_play_ + 2 * kGuardBytes));
  }
  // The workspace moves in the opposite direction to the tensors, so that the
  // distance between them varies too.
  const uint64_t steps = placement == 0 ? 0 : placements_.size() - placement;
  return Workspace{workspace_block_.get() + kGuardBytes + steps * kPlacementGap,
                   bytes};
}

}  // namespace tunerd
