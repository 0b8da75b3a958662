#include "tuner/search/survey.h"

#include <algorithm>

#include "conv/knobs.h"
#include "conv/select.h"

namespace tunerd {
namespace {

using Offers = std::vector<worker::Offer>;

Offers ListOrNothing(SweepSession& session, worker::List::Source source,
                     v1::DataType compute_type, bool fma = false) {
  return session.List(source, compute_type, fma).value_or(Offers());
}

bool Built(const Trial& trial) { return trial.ran || trial.failure; }

void NoteBaseline(Trial& trial, Survey& survey) {
  if (survey.baseline == nullptr && Built(trial)) survey.baseline = &trial;
}

void SurveyAlgorithms(SweepSession& session, v1::DataType compute_type,
                      bool fma, Survey& survey) {
  for (const worker::Offer& offer : ListOrNothing(
           session, worker::List::SOURCE_HEURISTIC, compute_type, fma)) {
    Trial& trial = session.Try(offer.choice());
    NoteBaseline(trial, survey);
    if (trial.usable()) break;
  }
  std::optional<Offers> found =
      session.List(worker::List::SOURCE_FIND, compute_type, fma);
  // FindEx keeps silent about what did not fit, and if one algorithm kills it,
  // about all. So the rest is tried singly, which for most is a quick refusal.
  for (const worker::Offer& offer : found.value_or(Offers())) {
    survey.rivals.push_back(&session.Try(offer.choice()));
  }
  for (const worker::Offer& offer : ListOrNothing(
           session, worker::List::SOURCE_FALLBACK, compute_type, fma)) {
    session.Try(offer.choice());
  }
}

// The first kernels of a class in the heuristic's list, as a job with those
// constraints would meet them.
void SurveyClass(SweepSession& session, const Offers& offers,
                 const v1::Constraints& constraints, int wanted,
                 std::vector<Trial*>* tried) {
  bool leads = true;
  for (const worker::Offer& offer : offers) {
    v1::Candidate candidate;
    *candidate.mutable_choice() = offer.choice();
    *candidate.mutable_notes() = offer.notes();
    if (!Fits(session.problem(), candidate, constraints)) continue;
    // Compiling takes longer than all the rest of a quick sweep.
    if (offer.notes().runtime_compiled() && !leads) continue;
    Trial& trial = session.Try(offer.choice());
    if (!Built(trial)) continue;
    if (tried != nullptr) tried->push_back(&trial);
    if (!trial.usable()) continue;
    leads = false;
    if (--wanted == 0) return;
  }
}

// Whether some kernel fits every query that allows a token workspace. The
// kernels that need none at all are often a hundred times slower still.
bool HasLastResort(const SweepSession& session, v1::DataType compute_type) {
  constexpr uint64_t kTokenBytes = 1 << 20;
  return std::ranges::any_of(session.trials(), [&](const Trial* trial) {
    const v1::Candidate& candidate = trial->candidate;
    return trial->usable() && candidate.workspace_bytes() <= kTokenBytes &&
           candidate.choice().compute_type() == compute_type &&
           !candidate.notes().nondeterministic() && !candidate.notes().tf32();
  });
}

// Whether the second heuristic is worth its 10 ms and more: the first has
// little to offer, or has passed over the newest engines, which launch
// clusters.
bool LooksPoor(const Offers& offers) {
  return std::ssize(offers) < kBenchmarkLimit ||
         std::ranges::none_of(offers, [](const worker::Offer& offer) {
           return std::ranges::any_of(offer.choice().engine().knobs(),
                                      [](const v1::Knob& knob) {
                                        return knob.type() == kKnobClusterM;
                                      });
         });
}

// Tries the first setting of each engine that has not run.
void SurveyOtherEngines(SweepSession& session, const Offers& offers) {
  for (const worker::Offer& offer : offers) {
    const v1::Choice& choice = offer.choice();
    const bool known =
        std::ranges::any_of(session.trials(), [&](const Trial* trial) {
          const v1::Choice& other = trial->candidate.choice();
          return Built(*trial) &&
                 other.compute_type() == choice.compute_type() &&
                 other.engine().index() == choice.engine().index();
        });
    // A suggestion without knobs is a naive kernel that accepts any problem.
    const bool needless = choice.engine().knobs().empty() &&
                          HasLastResort(session, choice.compute_type());
    if (!known && !needless && !offer.notes().runtime_compiled())
      session.Try(choice);
  }
}

void SurveyEngines(SweepSession& session, v1::DataType compute_type,
                   Survey& survey) {
  Offers offers =
      ListOrNothing(session, worker::List::SOURCE_HEURISTIC, compute_type);
  const bool poor = LooksPoor(offers);
  // A job's own list goes on with the fallbacks.
  const auto add_fallbacks = [&] {
    std::ranges::copy(
        ListOrNothing(session, worker::List::SOURCE_FALLBACK, compute_type),
        std::back_inserter(offers));
  };
  const bool short_list = std::ssize(offers) < kBenchmarkLimit;
  if (short_list) add_fallbacks();

  const std::vector<v1::Constraints> classes = Classes(session.problem());
  SurveyClass(session, offers, classes.front(), kBenchmarkLimit,
              &survey.rivals);
  for (Trial* trial : survey.rivals) NoteBaseline(*trial, survey);
  for (const v1::Constraints& constraints : classes) {
    SurveyClass(session, offers, constraints, 1, nullptr);
  }
  SurveyOtherEngines(session, offers);
  if (poor) {
    SurveyOtherEngines(
        session,
        ListOrNothing(session, worker::List::SOURCE_HEURISTIC_B, compute_type));
  }
  if (!short_list && !HasLastResort(session, compute_type)) {
    add_fallbacks();
    SurveyOtherEngines(session, offers);
  }
}

}  // namespace

std::vector<v1::DataType> ComputeTypes(const v1::Problem& problem) {
  if (problem.compute_type() == v1::DATA_TYPE_F16) {
    return {v1::DATA_TYPE_F16, v1::DATA_TYPE_F32};
  }
  return {problem.compute_type()};
}

Survey RunSurvey(SweepSession& session) {
  Survey survey;
  for (const v1::DataType compute_type : ComputeTypes(session.problem())) {
    if (session.problem().api() == v1::API_GRAPH) {
      SurveyEngines(session, compute_type, survey);
      continue;
    }
    SurveyAlgorithms(session, compute_type, false, survey);
    if (session.problem().dtype() == v1::DATA_TYPE_F32) {
      SurveyAlgorithms(session, compute_type, true, survey);
    }
  }
  return survey;
}

}  // namespace tunerd
