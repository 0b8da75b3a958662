// What kind of thing a Choice is, and all that depends on it. Other code asks
// here and does not test the message's fields, so that it cannot take a new
// kind for an old one.
#pragma once

#include <cstdint>
#include <string>

#include "tunerd/v1/entry.pb.h"

namespace tunerd {

enum class ChoiceKind {
  kUnknown,    // Empty, or from a newer release.
  kAlgorithm,  // A kernel of the legacy API.
  kEngine,     // A kernel of the graph API.
  kRewrite,    // An engine for another problem, with copies around it.
};

ChoiceKind KindOf(const v1::Choice& choice);

inline bool IsRewrite(const v1::Choice& choice) {
  return KindOf(choice) == ChoiceKind::kRewrite;
}

// The choice's engine, which for a rewrite is the inner problem's. It must have
// one.
const v1::Engine& EngineOf(const v1::Choice& choice);
v1::Engine& MutableEngineOf(v1::Choice& choice);

// The rewrite that runs `inner`, an engine for the inner problem of `recipe`.
v1::Choice RewriteOf(const v1::Recipe& recipe, const v1::Choice& inner);

// The engine's index or the algorithm's id, by which denials name kernels. -1
// for an unknown kind.
int64_t KernelNumber(const v1::Choice& choice);

// Into how many slices the kernel's knobs cut its sum (split-K). 1 if they do
// not say.
int64_t SplitOf(const v1::Choice& choice);

// The pass and the number of spatial axes that cuDNN sees when `choice` runs
// for `problem`. They are the problem's own unless it is a rewrite.
v1::Pass KernelPass(const v1::Problem& problem, const v1::Choice& choice);
int KernelSpatialDims(const v1::Problem& problem, const v1::Choice& choice);

// A text that is equal for equal choices of one key. Caches store it, so it
// must never change.
std::string ChoiceKey(const v1::Choice& choice);

// "IMPLICIT_PRECOMP_GEMM/tensor_op", or "eng28_k2=3_k13=0" as cuDNN's front end
// writes engines. "/f16" follows where the arithmetic is f16. A rewrite is
// "<FormatRecipe>: <engine>".
std::string FormatChoice(v1::Pass pass, const v1::Choice& choice);

}  // namespace tunerd
