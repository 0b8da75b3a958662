#include "rewrite/carry_over.h"

#include <algorithm>
#include <array>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "conv/nearest.h"
#include "rewrite/lowering.h"

namespace tunerd::rewrite {
namespace {

// What may change with the size, and would void a rewrite's measurement.
struct SizeDependent {
  std::array<bool, 3> is_view;
  int inner_overflows;
};

absl::StatusOr<SizeDependent> AtSize(const v1::Recipe& recipe,
                                     const v1::Problem& problem) {
  ASSIGN_OR_RETURN(const Lowering lowering, Lower(problem, recipe));
  ASSIGN_OR_RETURN(const v1::Problem inner,
                   InnerProblem(problem, recipe, lowering));
  return SizeDependent{lowering.is_view, InputSize::Of(inner).overflows};
}

}  // namespace

bool CarriesOver(const v1::Recipe& recipe, const v1::Problem& tuned,
                 const v1::Problem& wanted) {
  const absl::StatusOr<SizeDependent> before = AtSize(recipe, tuned);
  const absl::StatusOr<SizeDependent> after = AtSize(recipe, wanted);
  return before.ok() && after.ok() &&
         before->inner_overflows == after->inner_overflows &&
         std::ranges::all_of(kRoles, [&](Role role) {
           return after->is_view[role] || !before->is_view[role];
         });
}

void KeepRewritesFor(const v1::Problem& wanted, v1::Entry& entry) {
  const auto stays_behind = [&](const v1::Candidate& rewrite) {
    return !CarriesOver(rewrite.choice().rewrite().recipe(),
                        entry.key().problem(), wanted);
  };
  auto& rewrites = *entry.mutable_rewrites();
  rewrites.erase(std::remove_if(rewrites.begin(), rewrites.end(), stays_behind),
                 rewrites.end());
}

}  // namespace tunerd::rewrite
