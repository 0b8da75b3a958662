#include "conv/choice.h"

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "conv/knobs.h"
#include "conv/names.h"
#include "conv/problem.h"
#include "conv/recipe.h"

namespace tunerd {
namespace {

absl::Span<const char* const> AlgorithmNames(v1::Pass pass) {
  static constexpr const char* kFwd[] = {
      "IMPLICIT_GEMM", "IMPLICIT_PRECOMP_GEMM",
      "GEMM",          "DIRECT",
      "FFT",           "FFT_TILING",
      "WINOGRAD",      "WINOGRAD_NONFUSED"};
  static constexpr const char* kDgrad[] = {
      "ALGO_0", "ALGO_1", "FFT", "FFT_TILING", "WINOGRAD", "WINOGRAD_NONFUSED"};
  static constexpr const char* kWgrad[] = {
      "ALGO_0",    "ALGO_1", "FFT", "ALGO_3", "WINOGRAD", "WINOGRAD_NONFUSED",
      "FFT_TILING"};
  if (pass == v1::PASS_FWD) return kFwd;
  if (pass == v1::PASS_DGRAD) return kDgrad;
  return kWgrad;
}

std::string FormatAlgorithm(v1::Pass pass, const v1::Algorithm& algorithm) {
  const auto names = AlgorithmNames(pass);
  const auto id = static_cast<size_t>(algorithm.id());
  return absl::StrCat(
      id < names.size() ? names[id] : absl::StrCat("ALGO_", algorithm.id()),
      "/", Name(algorithm.math_type()));
}

// `before_index` and `before_knob` tell the stored form from the one for
// people.
std::string EngineText(const v1::Engine& engine, const char* before_index,
                       const char* before_knob) {
  std::string text = absl::StrCat(before_index, engine.index());
  for (const v1::Knob& knob : engine.knobs()) {
    absl::StrAppend(&text, before_knob, knob.type(), "=", knob.value());
  }
  return text;
}

}  // namespace

ChoiceKind KindOf(const v1::Choice& choice) {
  switch (choice.kernel_case()) {
    case v1::Choice::kAlgorithm:
      return ChoiceKind::kAlgorithm;
    case v1::Choice::kEngine:
      return ChoiceKind::kEngine;
    case v1::Choice::kRewrite:
      return ChoiceKind::kRewrite;
    case v1::Choice::KERNEL_NOT_SET:
      break;
  }
  return ChoiceKind::kUnknown;
}

const v1::Engine& EngineOf(const v1::Choice& choice) {
  return IsRewrite(choice) ? choice.rewrite().engine() : choice.engine();
}

v1::Engine& MutableEngineOf(v1::Choice& choice) {
  return IsRewrite(choice) ? *choice.mutable_rewrite()->mutable_engine()
                           : *choice.mutable_engine();
}

v1::Choice RewriteOf(const v1::Recipe& recipe, const v1::Choice& inner) {
  v1::Choice choice;
  *choice.mutable_rewrite()->mutable_recipe() = recipe;
  *choice.mutable_rewrite()->mutable_engine() = inner.engine();
  choice.set_compute_type(inner.compute_type());
  return choice;
}

int64_t SplitOf(const v1::Choice& choice) {
  int64_t split = 1;
  if (KindOf(choice) == ChoiceKind::kAlgorithm) return split;
  for (const v1::Knob& knob : EngineOf(choice).knobs()) {
    if (knob.type() == kKnobSplitK || knob.type() == kKnobSplitKSlices) {
      split = knob.value();
    }
  }
  return split;
}

int64_t KernelNumber(const v1::Choice& choice) {
  switch (KindOf(choice)) {
    case ChoiceKind::kAlgorithm:
      return choice.algorithm().id();
    case ChoiceKind::kEngine:
    case ChoiceKind::kRewrite:
      return EngineOf(choice).index();
    case ChoiceKind::kUnknown:
      break;
  }
  return -1;
}

v1::Pass KernelPass(const v1::Problem& problem, const v1::Choice& choice) {
  return InnerPass(problem.pass(), choice.rewrite().recipe());
}

int KernelSpatialDims(const v1::Problem& problem, const v1::Choice& choice) {
  return choice.rewrite().recipe().flatten() ? 2 : SpatialDims(problem);
}

std::string ChoiceKey(const v1::Choice& choice) {
  const std::string& type = Name(choice.compute_type());
  switch (KindOf(choice)) {
    case ChoiceKind::kAlgorithm:
      return absl::StrCat(type, " a", choice.algorithm().id(), " ",
                          Name(choice.algorithm().math_type()));
    case ChoiceKind::kEngine:
      return type + EngineText(choice.engine(), " e", " ");
    case ChoiceKind::kRewrite:
      return absl::StrCat(type, " r", RecipeKey(choice.rewrite().recipe()),
                          EngineText(EngineOf(choice), " e", " "));
    case ChoiceKind::kUnknown:
      break;
  }
  return type + " ?";
}

std::string FormatChoice(v1::Pass pass, const v1::Choice& choice) {
  std::string text;
  switch (KindOf(choice)) {
    case ChoiceKind::kAlgorithm:
      text = FormatAlgorithm(pass, choice.algorithm());
      break;
    case ChoiceKind::kRewrite:
      text = FormatRecipe(choice.rewrite().recipe()) + ": ";
      [[fallthrough]];
    case ChoiceKind::kEngine:
      text += EngineText(EngineOf(choice), "eng", "_k");
      break;
    case ChoiceKind::kUnknown:
      break;
  }
  if (choice.compute_type() == v1::DATA_TYPE_F16) text += "/f16";
  return text;
}

}  // namespace tunerd
