#include "client/ctl/output/explanation.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/units.h"
#include "client/ctl/output/tables.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "conv/names.h"
#include "conv/select.h"

namespace tunerd::ctl {
namespace {

// Tests each constraint separately, to name those that the kernel breaks.
std::string BrokenConstraints(const v1::Problem& problem,
                              const v1::Candidate& candidate,
                              const v1::Constraints& given) {
  std::vector<std::string> broken;
  const auto check = [&](const auto& impose, const std::string& words) {
    v1::Constraints one;
    one.set_allow_f32_compute(true);
    impose(one);
    if (!Fits(problem, candidate, one)) broken.push_back(words);
  };
  if (given.has_max_workspace_bytes()) {
    const uint64_t limit = given.max_workspace_bytes();
    check([&](auto& one) { one.set_max_workspace_bytes(limit); },
          "breaks --max-workspace " + FormatBytes(limit));
  }
  check([&](auto& one) { one.set_deterministic(given.deterministic()); },
        "breaks --deterministic");
  check([&](auto& one) { one.set_no_tf32(given.no_tf32()); },
        "breaks --no-tf32");
  check(
      [&](auto& one) { one.set_allow_f32_compute(given.allow_f32_compute()); },
      "needs --allow-f32-compute");
  return absl::StrJoin(broken, "; ");
}

// An entry stores the ranking but not the reasons for it, so this infers them
// from the figures. `loser` is no slower than `winner`.
std::string WhyRankedLower(const v1::Candidate& loser,
                           const v1::Candidate& winner) {
  const v1::Timing& its = loser.timing();
  const v1::Timing& best = winner.timing();
  if (Cost(loser) > std::max(its.time_us(), Cost(winner))) {
    return absl::StrCat("host time: ", TimeText(its.host_us()),
                        " a call, against ", TimeText(best.host_us()));
  }
  const auto preference = [](const v1::Candidate& c) {
    return std::tuple(c.notes().nondeterministic(),
                      c.notes().runtime_compiled(), c.workspace_bytes());
  };
  if (preference(loser) <= preference(winner)) {
    return "tie broken by an earlier sweep's order";
  }
  if (loser.notes().nondeterministic() != winner.notes().nondeterministic()) {
    return "tie broken by determinism";
  }
  return loser.notes().runtime_compiled() != winner.notes().runtime_compiled()
             ? "tie broken by its need for a compiler"
             : "tie broken by workspace";
}

std::string SlowerBy(double time_us, double best_us) {
  const double percent = 100 * (time_us / best_us - 1);
  return absl::StrFormat("slower by %.*f%%", percent < 10 ? 1 : 0, percent);
}

std::string WhyLost(const ExplainedKernel& loser,
                    const v1::Decision& decision) {
  if (loser.place == 0) return "not among the verified kernels";
  if (decision.outcome() == v1::OUTCOME_PINNED) return "the pin goes first";
  const double time_us = loser.candidate.timing().time_us();
  const double best_us = decision.pick().timing().time_us();
  if (time_us <= 0 || best_us <= 0) return "ranked lower";
  if (time_us <= best_us)
    return WhyRankedLower(loser.candidate, decision.pick());
  return SlowerBy(time_us, best_us);
}

std::string SpeedOfRewrite(const v1::Candidate& rewrite,
                           const v1::Decision& decision) {
  return RatioText(Gain(rewrite, decision.pick())) +
         " as fast as the plain kernel";
}

std::string WhyRewriteLost(const v1::Candidate& rewrite,
                           const v1::Decision& decision) {
  if (!decision.has_pick()) return "a rewrite needs a plain kernel that fits";
  const double time_us = rewrite.timing().time_us();
  const double best_us = Served(decision).timing().time_us();
  if (best_us > 0 && time_us > best_us) return SlowerBy(time_us, best_us);
  if (decision.has_rewrite() || Beats(rewrite, decision.pick())) {
    return "ranked below another rewrite";
  }
  return SpeedOfRewrite(rewrite, decision) +
         ", which is too little beside the noise and its host time";
}

// Finds the candidate's kernel in `kernels`, and adds it if it is missing.
ExplainedKernel& FindOrAddKernel(const v1::Candidate& candidate,
                                 std::vector<ExplainedKernel>& kernels) {
  const std::string key = ChoiceKey(candidate.choice());
  for (ExplainedKernel& explained : kernels) {
    if (ChoiceKey(explained.candidate.choice()) == key) return explained;
  }
  return kernels.emplace_back(ExplainedKernel{candidate});
}

void AddFailure(const v1::Failure& failure,
                std::vector<ExplainedKernel>& kernels) {
  v1::Candidate failed;
  *failed.mutable_choice() = failure.choice();
  ExplainedKernel& explained = FindOrAddKernel(failed, kernels);
  explained.verdict = ExplainedKernel::kRejected;
  explained.cause = failure.cause();
  explained.why =
      absl::StrCat(Name(failure.cause()), failure.detail().empty() ? "" : ": ",
                   failure.detail());
}

}  // namespace

const char* ExplainedKernel::VerdictName() const {
  constexpr const char* kNames[] = {"served", "lost",     "unfit",
                                    "denied", "rejected", "rewritten"};
  return kNames[verdict];
}

std::vector<v1::Candidate> PlacedCandidates(const v1::Entry& entry) {
  std::vector<v1::Candidate> all(entry.ranking().begin(),
                                 entry.ranking().end());
  all.insert(all.end(), entry.rewrites().begin(), entry.rewrites().end());
  return all;
}

std::vector<ExplainedKernel> Explain(const v1::Entry& entry,
                                     const v1::ListRulesResponse& rules,
                                     const v1::Constraints& constraints,
                                     const v1::Decision& decision) {
  const v1::Key& key = entry.key();
  std::vector<ExplainedKernel> kernels;
  for (const v1::Candidate& candidate : PlacedCandidates(entry)) {
    kernels.push_back({candidate, static_cast<int>(kernels.size()) + 1});
  }
  bool has_pin = false;
  std::string pin_reason;
  for (const v1::Pin& pin : rules.pins()) {
    if (FullKey(pin.key()) != FullKey(key)) continue;
    FindOrAddKernel(pin.candidate(), kernels).pinned = true;
    if (pin.has_rewrite())
      FindOrAddKernel(pin.rewrite(), kernels).pinned = true;
    has_pin = true;
    pin_reason = pin.reason();
  }
  if (entry.baseline().has_choice()) {
    FindOrAddKernel(entry.baseline(), kernels).baseline = true;
  }
  for (const auto* failures : {&entry.failures(), &entry.rewrite_failures()}) {
    for (const v1::Failure& failure : *failures) AddFailure(failure, kernels);
  }

  const std::vector<v1::Denial> denials(rules.denials().begin(),
                                        rules.denials().end());
  for (ExplainedKernel& explained : kernels) {
    const v1::Candidate& candidate = explained.candidate;
    const bool rewrite = IsRewrite(candidate.choice());
    const v1::Candidate& answer =
        rewrite ? decision.rewrite() : decision.pick();
    if (answer.has_choice() &&
        ChoiceKey(candidate.choice()) == ChoiceKey(answer.choice())) {
      // A pinned kernel is served even if a later sweep rejected it, so say
      // that.
      if (explained.verdict == ExplainedKernel::kRejected) {
        explained.why =
            "only because it is pinned; the last sweep found " + explained.why;
      } else if (explained.pinned) {
        explained.why = pin_reason;
      }
      if (explained.why.empty() && decision.has_rewrite()) {
        explained.why = rewrite ? SpeedOfRewrite(candidate, decision)
                                : "to callers that run no rewrites";
      }
      explained.verdict =
          rewrite ? ExplainedKernel::kRewritten : ExplainedKernel::kServed;
    } else if (explained.verdict == ExplainedKernel::kRejected) {
      continue;
    } else if (const auto* denial =
                   FindDenial(key, candidate.choice(), denials)) {
      explained.verdict = ExplainedKernel::kDenied;
      explained.why = denial->reason();
    } else if (!Fits(key.problem(), candidate, constraints)) {
      explained.verdict = ExplainedKernel::kUnfit;
      explained.why = BrokenConstraints(key.problem(), candidate, constraints);
    } else if (rewrite) {
      explained.why =
          has_pin ? "the pin goes first" : WhyRewriteLost(candidate, decision);
    } else {
      explained.why = WhyLost(explained, decision);
    }
  }
  return kernels;
}

}  // namespace tunerd::ctl
