#include "client/ctl/run/shapes.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <map>
#include <vector>

#include "conv/key.h"
#include "conv/list/problem_list.h"
#include "conv/nearest.h"
#include "conv/problem.h"

namespace tunerd::ctl {
namespace {

struct UsedLayer {
  // Of the gradient that ran most, if any, since evaluation adds forward passes
  // and a first layer has no data gradient.
  uint64_t Executions() const {
    uint64_t most = 0;
    for (const auto& [pass, executions] : passes) {
      if (pass != v1::PASS_FWD || passes.size() == 1) {
        most = std::max(most, executions);
      }
    }
    return most;
  }

  double Work() const {
    return static_cast<double>(Executions()) * Flops(problem);
  }

  v1::Problem problem;                  // Of any pass.
  std::map<v1::Pass, uint64_t> passes;  // With their executions.
  bool rare = false;
};

std::vector<UsedLayer> LayersOf(absl::Span<const job::Record> records) {
  std::vector<UsedLayer> layers;
  std::map<std::string, size_t> places;
  for (const job::Record& record : records) {
    v1::Problem forward = record.problem();
    forward.set_pass(v1::PASS_FWD);
    const auto [place, is_new] =
        places.try_emplace(ProblemKey(forward), layers.size());
    if (is_new) layers.push_back({forward});
    layers[place->second].passes[record.problem().pass()] +=
        record.executions();
  }
  return layers;
}

// Marks the sizes that a layer seldom has, such as an epoch's short last batch.
// A size that runs seldom but is large, as after an upsampler, is part of a
// step.
void MarkRareSizes(std::vector<UsedLayer>& layers) {
  constexpr uint64_t kRareRatio = 10;
  std::map<std::string, const UsedLayer*> most_used;
  for (const UsedLayer& layer : layers) {
    const UsedLayer*& most = most_used[KeyAtAnySize(layer.problem)];
    if (most == nullptr || layer.Executions() > most->Executions())
      most = &layer;
  }
  for (UsedLayer& layer : layers) {
    const UsedLayer& usual = *most_used[KeyAtAnySize(layer.problem)];
    layer.rare = layer.Executions() > 0 &&
                 layer.Executions() < usual.Executions() / kRareRatio &&
                 layer.Work() < usual.Work() / kRareRatio;
  }
}

}  // namespace

std::string KeyAtAnySize(const v1::Problem& problem) {
  v1::Key key;
  *key.mutable_problem() = problem;
  return LayerKey(key).value_or(ProblemKey(problem));
}

absl::Status SaveShapes(absl::Span<const job::Record> records,
                        const std::string& path) {
  std::vector<UsedLayer> layers = LayersOf(records);
  MarkRareSizes(layers);
  uint64_t steps = UINT64_MAX;
  for (const UsedLayer& layer : layers) {
    if (layer.Executions() > 0 && !layer.rare)
      steps = std::min(steps, layer.Executions());
  }
  std::vector<Case> cases;
  for (UsedLayer& layer : layers) {
    const double per_step =
        static_cast<double>(layer.Executions()) / static_cast<double>(steps);
    for (const auto& [pass, executions] : layer.passes) {
      layer.problem.set_pass(pass);
      cases.push_back(ToCase(layer.problem));
      cases.back().count =
          layer.rare ? 0
                     : std::llround(std::clamp<double>(per_step, 1, kMaxCount));
    }
  }
  std::ofstream file(path);
  file << FormatProblemList(cases);
  file.close();
  if (file) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path);
}

}  // namespace tunerd::ctl
