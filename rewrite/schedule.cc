#include "rewrite/schedule.h"

#include <utility>

#include "base/integers.h"
#include "base/status.h"
#include "conv/problem.h"

namespace tunerd::rewrite {

absl::StatusOr<Schedule> Schedule::Create(const v1::Problem& problem,
                                          const v1::Recipe& recipe) {
  // Each part of the workspace is then aligned as well as an allocation.
  constexpr int64_t kPartAlignment = 256;
  ASSIGN_OR_RETURN(const Lowering lowering, Lower(problem, recipe));
  Schedule schedule = {.swap = recipe.swap()};
  ASSIGN_OR_RETURN(schedule.inner, InnerProblem(problem, recipe, lowering));
  // The filter goes first, so that more of x and y is still in the L2 cache
  // when the inner kernel starts.
  for (const Role role : {kW, kX, kY}) {
    if (lowering.is_view[role]) continue;
    const Copy copy = {role, PlanCopy(problem, lowering, role),
                       schedule.temporary_bytes,
                       CopyTraffic(problem, lowering, role)};
    schedule.temporary_bytes +=
        CeilTo(lowering.InnerElements(role) * ElementBytes(problem.dtype()),
               kPartAlignment);
    if (role == OutputRole(problem.pass())) {
      schedule.unpack = copy;
    } else {
      schedule.packs.push_back(copy);
    }
  }
  return schedule;
}

Addresses Schedule::InnerAddresses(Addresses outer, char* workspace) const {
  for (const Copy& copy : packs) outer[copy.role] = workspace + copy.offset;
  if (unpack) outer[unpack->role] = workspace + unpack->offset;
  if (swap) std::swap(outer[kX], outer[kY]);
  return outer;
}

}  // namespace tunerd::rewrite
