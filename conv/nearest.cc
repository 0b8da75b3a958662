#include "conv/nearest.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "conv/choice.h"
#include "conv/names.h"
#include "conv/problem.h"
#include "conv/recipe.h"

namespace tunerd {
namespace {

double SizeRatio(int64_t a, int64_t b) {
  return static_cast<double>(std::max(a, b)) /
         static_cast<double>(std::min(a, b));
}

// The layout of one tensor. The tensors of a strided problem may each be
// packed, in different orders.
v1::Layout TensorLayout(const v1::Problem& problem, const v1::Tensor& tensor) {
  if (problem.layout() != v1::LAYOUT_STRIDED) return problem.layout();
  for (const v1::Layout layout : {v1::LAYOUT_NCHW, v1::LAYOUT_NHWC}) {
    if (IsPacked(tensor, layout)) return layout;
  }
  return v1::LAYOUT_STRIDED;
}

// An engine with all its knobs, or an algorithm with all its math types.
std::string KernelName(const v1::Problem& problem, const v1::Choice& choice) {
  return absl::StrCat(Name(KernelPass(problem, choice)), " ",
                      KernelNumber(choice));
}

// A rewrite may fail through its recipe or its engine, so both are blamed. That
// says nothing of the same engine on the plain problem.
FailedKernels BlamedFor(const v1::Problem& problem, const v1::Choice& choice) {
  if (!IsRewrite(choice)) return {KernelName(problem, choice)};
  return {"inner " + KernelName(problem, choice),
          "recipe " + RecipeKey(choice.rewrite().recipe())};
}

bool HasFailed(const v1::Problem& problem, const v1::Choice& choice,
               const FailedKernels& failed) {
  if (failed.empty()) return false;
  return failed.contains(KernelName(problem, choice)) ||
         std::ranges::any_of(
             BlamedFor(problem, choice),
             [&](const std::string& name) { return failed.contains(name); });
}

}  // namespace

std::optional<std::string> LayerKey(const v1::Key& key) {
  const v1::Problem& p = key.problem();
  std::string text =
      absl::StrCat(Name(p.api()), " ", Name(p.pass()), " ", Name(p.dtype()),
                   "/", Name(p.compute_type()), " ", Name(p.mode()));
  for (const v1::Tensor* tensor : {&p.x(), &p.w(), &p.y()}) {
    const v1::Layout layout = TensorLayout(p, *tensor);
    if (layout == v1::LAYOUT_STRIDED) return std::nullopt;
    absl::StrAppend(&text, " ", Name(layout), "@", tensor->alignment());
  }
  // The GPU's name is free text, so it goes last.
  absl::StrAppend(&text, " w", absl::StrJoin(p.w().dims(), "x"), " p",
                  absl::StrJoin(p.pad_before(), ","), "/",
                  absl::StrJoin(p.pad_after(), ","), " s",
                  absl::StrJoin(p.stride(), ","), " d",
                  absl::StrJoin(p.dilation(), ","), " g", p.groups(), " ",
                  key.cudnn().version(), "/", key.cudnn().cuda_major(), " ",
                  key.device().compute_capability(), "/",
                  key.device().sm_count(), " ", key.device().name());
  return text;
}

InputSize InputSize::Of(const v1::Problem& problem) {
  const auto& dims = problem.x().dims();
  InputSize size = {.axes = {dims[0], 1, 1, 1}};
  std::copy_backward(dims.begin() + 2, dims.end(), size.axes.end());
  for (const v1::Tensor* tensor : {&problem.x(), &problem.y()}) {
    for (const int unit : {1, ElementBytes(problem.dtype())}) {
      const bool overflows =
          Elements(*tensor) * unit > std::numeric_limits<int32_t>::max();
      size.overflows = size.overflows << 1 | (overflows ? 1 : 0);
    }
  }
  return size;
}

int64_t InputSize::Positions() const {
  return axes[0] * axes[1] * axes[2] * axes[3];
}

double SizeDistance(const InputSize& a, const InputSize& b) {
  if (a.overflows != b.overflows) {
    return std::numeric_limits<double>::infinity();
  }
  double distance = SizeRatio(a.Positions(), b.Positions());
  for (size_t i = 0; i < a.axes.size(); ++i) {
    distance = std::max(distance, SizeRatio(a.axes[i], b.axes[i]));
  }
  return distance;
}

bool NearestSearch::Consider(const InputSize& size) {
  const double distance = SizeDistance(wanted_, size);
  if (distance > distance_) return false;
  if (distance == distance_ &&
      std::tuple(size.Positions(), size.axes) <=
          std::tuple(nearest_.Positions(), nearest_.axes)) {
    return false;
  }
  nearest_ = size;
  distance_ = distance;
  return true;
}

bool NearestSearch::InReach(int64_t positions) const {
  return SizeRatio(positions, wanted_.Positions()) <= distance_;
}

FailedKernels FailuresOf(const v1::Entry& entry) {
  FailedKernels failed;
  for (const auto* failures : {&entry.failures(), &entry.rewrite_failures()}) {
    for (const v1::Failure& failure : *failures) {
      // Neither is evidence of a fault. A time-out is mostly a kernel that was
      // forecast to be slow, and so was never launched.
      if (failure.cause() == v1::Failure::CAUSE_NO_MEMORY ||
          failure.cause() == v1::Failure::CAUSE_TIME_OUT) {
        continue;
      }
      failed.merge(BlamedFor(entry.key().problem(), failure.choice()));
    }
  }
  return failed;
}

void DropWhatDoesNotCarry(const FailedKernels& failed, v1::Entry& entry) {
  // A stored plan fits one size, so each new size would run the compiler. That
  // costs the job nothing more only if the heuristic's pick runs it too.
  const bool may_compile = entry.baseline().notes().runtime_compiled();
  const auto stays_behind = [&](const v1::Candidate& candidate) {
    return (candidate.notes().runtime_compiled() && !may_compile) ||
           HasFailed(entry.key().problem(), candidate.choice(), failed);
  };
  for (auto* list : {entry.mutable_ranking(), entry.mutable_rewrites()}) {
    list->erase(std::remove_if(list->begin(), list->end(), stays_behind),
                list->end());
  }
}

void SizeIndex::Add(const v1::Entry& entry) {
  const std::optional<std::string> name = LayerKey(entry.key());
  if (!name) return;
  Layer& layer = layers_[*name];
  layer.failed.merge(FailuresOf(entry));
  if (entry.ranking().empty()) return;
  const InputSize size = InputSize::Of(entry.key().problem());
  layer.sizes.emplace(Place{size.overflows, size.Positions(), size.axes},
                      entry);
}

std::optional<v1::Entry> SizeIndex::FindNearest(const v1::Key& key) const {
  const auto layer = layers_.find(LayerKey(key).value_or(""));
  if (layer == layers_.end()) return std::nullopt;
  const InputSize wanted = InputSize::Of(key.problem());
  NearestSearch search(wanted);
  const v1::Entry* nearest = nullptr;
  const auto scan = [&](auto next, auto end) {
    for (int seen = 0; next != end && seen < kMaxNeighbours; ++next, ++seen) {
      const auto& [overflows, positions, axes] = next->first;
      if (overflows != wanted.overflows || !search.InReach(positions)) break;
      if (search.Consider({axes, overflows})) nearest = &next->second;
    }
  };
  const auto& sizes = layer->second.sizes;
  const auto middle =
      sizes.lower_bound({wanted.overflows, wanted.Positions(), {}});
  scan(middle, sizes.end());
  scan(std::make_reverse_iterator(middle), sizes.rend());
  if (nearest == nullptr) return std::nullopt;
  v1::Entry entry = *nearest;
  DropWhatDoesNotCarry(layer->second.failed, entry);
  return entry;
}

}  // namespace tunerd
