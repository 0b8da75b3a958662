#include "server/denials.h"

#include <algorithm>

#include "conv/select.h"

namespace tunerd {
namespace {

// If `candidate` does not win under these, it wins under none.
v1::Constraints StrictestFor(const v1::Problem& problem,
                             const v1::Candidate& candidate) {
  v1::Constraints constraints;
  constraints.set_max_workspace_bytes(candidate.workspace_bytes());
  constraints.set_deterministic(!candidate.notes().nondeterministic());
  constraints.set_no_tf32(!candidate.notes().tf32());
  constraints.set_allow_f32_compute(candidate.choice().compute_type() !=
                                    problem.compute_type());
  return constraints;
}

}  // namespace

bool DenialsCover(const v1::Key& key, absl::Span<const v1::Denial> denials) {
  return std::ranges::any_of(denials, [&](const v1::Denial& denial) {
    v1::Choice its;
    its.mutable_engine()->set_index(denial.kernel());
    return FindDenial(key, its, {&denial, 1}) == &denial;
  });
}

bool DeniesAWinner(const v1::Entry& entry,
                   absl::Span<const v1::Denial> denials) {
  const v1::Problem& problem = entry.key().problem();
  const auto& ranking = entry.ranking();
  for (auto denied = ranking.begin(); denied != ranking.end(); ++denied) {
    if (FindDenial(entry.key(), denied->choice(), denials) == nullptr) continue;
    const v1::Constraints strictest = StrictestFor(problem, *denied);
    if (std::none_of(ranking.begin(), denied, [&](const v1::Candidate& better) {
          return Fits(problem, better, strictest);
        })) {
      return true;
    }
  }
  return false;
}

}  // namespace tunerd
