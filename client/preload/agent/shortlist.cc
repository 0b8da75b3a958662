#include "client/preload/agent/shortlist.h"

#include "client/resolver/decisions.h"
#include "conv/choice.h"
#include "conv/select.h"

namespace tunerd::preload {
namespace {

// The kernel of least workspace can be a hundred times slower than the best,
// and a benchmarking framework would run it twice at every start.
bool IsNotFarSlower(const v1::Candidate& kernel, const v1::Candidate& best) {
  return kernel.timing().time_us() <= 4 * best.timing().time_us();
}

// The settings under which a kernel may run, as bits.
enum Setting : unsigned {
  kAny = 1,
  kDeterministic = 2,
  kNoTf32 = 4,
  kBoth = 8,
};

unsigned SettingsOf(const v1::Notes& notes) {
  unsigned settings = kAny;
  if (!notes.nondeterministic()) settings |= kDeterministic;
  if (!notes.tf32()) settings |= kNoTf32;
  if (!notes.nondeterministic() && !notes.tf32()) settings |= kBoth;
  return settings;
}

// The reserve is a kernel for a job that is short of memory: it suits every
// setting, and needs less workspace than `universal`. Null if there is none.
const v1::Candidate* FindReserve(absl::Span<const v1::Candidate* const> ranking,
                                 const v1::Candidate& universal) {
  const v1::Candidate* leanest = &universal;
  for (const v1::Candidate* candidate : ranking) {
    if ((SettingsOf(candidate->notes()) & kBoth) != 0 &&
        !candidate->notes().runtime_compiled() &&
        candidate->workspace_bytes() < leanest->workspace_bytes() &&
        IsNotFarSlower(*candidate, universal)) {
      leanest = candidate;
    }
  }
  return leanest != &universal ? leanest : nullptr;
}

}  // namespace

Shortlist MakeShortlist(absl::Span<const v1::Candidate* const> ranking,
                        absl::FunctionRef<bool(const v1::Candidate&)> works) {
  Shortlist list;
  unsigned served = 0;
  while (!ranking.empty() && list.universal == nullptr) {
    const v1::Candidate* candidate = ranking.front();
    ranking.remove_prefix(1);
    const unsigned settings = SettingsOf(candidate->notes());
    if ((settings & ~served) == 0 || !works(*candidate)) continue;
    served |= settings;
    list.candidates.push_back(candidate);
    if ((settings & kBoth) != 0) list.universal = candidate;
  }
  if (list.universal == nullptr) return list;
  const v1::Candidate* reserve = FindReserve(ranking, *list.universal);
  if (reserve != nullptr && works(*reserve)) list.candidates.push_back(reserve);
  return list;
}

bool CanStandIn(const v1::Candidate& kernel, const v1::Candidate& universal) {
  return KernelNumber(kernel.choice()) != KernelNumber(universal.choice()) &&
         (SettingsOf(kernel.notes()) & kBoth) != 0 &&
         !kernel.notes().runtime_compiled();
}

const v1::Candidate* FindStandIn(
    absl::Span<const v1::Candidate* const> ranking,
    const v1::Candidate& universal,
    absl::FunctionRef<bool(const v1::Candidate&)> works) {
  for (const v1::Candidate* candidate : ranking) {
    if (CanStandIn(*candidate, universal) &&
        IsNotFarSlower(*candidate, universal) && works(*candidate)) {
      return candidate;
    }
  }
  return nullptr;
}

std::vector<Listed> AddRewrites(const v1::Decision& decision,
                                const Shortlist& list,
                                absl::FunctionRef<bool(const Listed&)> works) {
  const std::vector<const v1::Candidate*> ranking = Ranked(decision);
  const std::vector<const v1::Candidate*> rewrites = RankedRewrites(decision);
  std::vector<Listed> listed;
  unsigned served = 0;
  for (const v1::Candidate* plain : list.candidates) {
    for (const v1::Candidate* rewrite : rewrites) {
      if (!Replaces(decision, *rewrite, *plain)) continue;
      for (const v1::Candidate* carrier : ranking) {
        // The framework goes by the carrier's notes.
        const unsigned settings = SettingsOf(carrier->notes());
        if ((settings & SettingsOf(plain->notes()) & ~served) != 0 &&
            CanCarry(*carrier, *rewrite) && works({carrier, rewrite})) {
          served |= settings;
          listed.push_back({carrier, rewrite});
        }
      }
    }
    served |= SettingsOf(plain->notes());
    listed.push_back({plain});
  }
  return listed;
}

}  // namespace tunerd::preload
