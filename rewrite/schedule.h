// The steps of one rewrite, and where its temporaries lie.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "rewrite/copy_launch.h"

namespace tunerd::rewrite {

// Addresses by Role.
using Addresses = std::array<void*, 3>;

// Pack the inputs, run the inner problem, unpack the output. Views are left
// out.
struct Schedule {
  struct Copy {
    Role role;
    CopyLaunch launch;
    uint64_t offset;  // Of the inner tensor, in the workspace.
    int64_t traffic_bytes;
  };

  // InvalidArgument if the recipe does not apply to `problem`, which is
  // canonical.
  static absl::StatusOr<Schedule> Create(const v1::Problem& problem,
                                         const v1::Recipe& recipe);

  // The x, w and y of `inner`.
  Addresses InnerAddresses(Addresses outer, char* workspace) const;

  v1::Problem inner;
  bool swap = false;
  std::vector<Copy> packs;
  std::optional<Copy> unpack;
  // The start of the workspace that the temporaries take. The inner engine gets
  // what follows.
  uint64_t temporary_bytes = 0;
};

}  // namespace tunerd::rewrite
