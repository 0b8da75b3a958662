#include "dnn/engines.h"

#include <algorithm>

#include "base/status.h"
#include "conv/choice.h"
#include "conv/knobs.h"

namespace tunerd {
namespace {

// An upper bound on the notes of any release, and on the knobs of any engine.
constexpr int64_t kMaxListed = 32;
// More than a search could try.
constexpr size_t kMaxKernelsPerEngine = 256;

static_assert(kKnobSplitK == CUDNN_KNOB_TYPE_SPLIT_K &&
              kKnobSplitKBuffers == CUDNN_KNOB_TYPE_SPLIT_K_BUF &&
              kKnobSplitKSlices == CUDNN_KNOB_TYPE_SPLIT_K_SLC &&
              kKnobClusterM == CUDNN_KNOB_TYPE_TILE_CGA_M &&
              kKnobClusterN == CUDNN_KNOB_TYPE_TILE_CGA_N);

using KnobRanges = std::vector<worker::KnobRange>;

absl::StatusOr<Descriptor> BuildEngine(const Graph& graph, int64_t index) {
  Descriptor engine(graph.descriptor.cudnn(), CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  engine.Nest(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph.descriptor})
      .SetInt(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index);
  if (graph.target.device) {
    engine.Nest(CUDNN_ATTR_ENGINE_DEVICEPROP, {*graph.target.device});
  }
  RETURN_IF_ERROR(engine.Finalize("the engine"));
  return engine;
}

absl::StatusOr<Descriptor> EngineOf(const Descriptor& config) {
  ASSIGN_OR_RETURN(std::vector<Descriptor> engines,
                   config.GetNested(CUDNN_ATTR_ENGINECFG_ENGINE,
                                    CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  if (engines.empty()) return absl::InternalError("a configuration is empty");
  return std::move(engines[0]);
}

absl::StatusOr<v1::Notes> EngineNotes(const Graph& graph,
                                      const Descriptor& engine) {
  // As int, since a newer cuDNN may know values that this build does not.
  ASSIGN_OR_RETURN(const std::vector<int> numerical,
                   engine.GetAll<int>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                      CUDNN_TYPE_NUMERICAL_NOTE, kMaxListed));
  ASSIGN_OR_RETURN(const std::vector<int> behavior,
                   engine.GetAll<int>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                      CUDNN_TYPE_BEHAVIOR_NOTE, kMaxListed));
  const auto has = [](const std::vector<int>& notes, int note) {
    return std::ranges::find(notes, note) != notes.end();
  };
  v1::Notes notes;
  notes.set_nondeterministic(
      has(numerical, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
  notes.set_tensor_core(has(numerical, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
  notes.set_tf32(notes.tensor_core() && graph.dtype == v1::DATA_TYPE_F32);
  notes.set_down_converts(
      has(numerical, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
  notes.set_reduced_precision_reduction(
      has(numerical, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION));
  notes.set_fft(has(numerical, CUDNN_NUMERICAL_NOTE_FFT));
  notes.set_winograd(has(numerical, CUDNN_NUMERICAL_NOTE_WINOGRAD));
  notes.set_runtime_compiled(
      has(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
  return notes;
}

// Without knobs.
absl::StatusOr<worker::Offer> OfferOf(const Graph& graph,
                                      const Descriptor& engine) {
  worker::Offer offer;
  ASSIGN_OR_RETURN(*offer.mutable_notes(), EngineNotes(graph, engine));
  ASSIGN_OR_RETURN(const int64_t index,
                   engine.GetInt(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  offer.mutable_choice()->mutable_engine()->set_index(index);
  offer.mutable_choice()->set_compute_type(graph.compute_type);
  return offer;
}

absl::Status ReadKnobs(const Descriptor& config, v1::Engine& engine) {
  ASSIGN_OR_RETURN(
      const std::vector<Descriptor> choices,
      config.GetNested(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                       CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kMaxListed));
  for (const Descriptor& choice : choices) {
    ASSIGN_OR_RETURN(const int type,
                     choice.Get<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE,
                                     CUDNN_TYPE_KNOB_TYPE));
    ASSIGN_OR_RETURN(const int64_t value,
                     choice.GetInt(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
    v1::Knob& knob = *engine.add_knobs();
    knob.set_type(type);
    knob.set_value(value);
  }
  std::sort(
      engine.mutable_knobs()->begin(), engine.mutable_knobs()->end(),
      [](const v1::Knob& a, const v1::Knob& b) { return a.type() < b.type(); });
  return absl::OkStatus();
}

// In ascending order of type.
absl::StatusOr<KnobRanges> ReadKnobRanges(const Descriptor& engine) {
  ASSIGN_OR_RETURN(
      const std::vector<Descriptor> infos,
      engine.GetNested(CUDNN_ATTR_ENGINE_KNOB_INFO,
                       CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, kMaxListed));
  KnobRanges ranges;
  for (const Descriptor& info : infos) {
    ASSIGN_OR_RETURN(const int type, info.Get<int>(CUDNN_ATTR_KNOB_INFO_TYPE,
                                                   CUDNN_TYPE_KNOB_TYPE));
    ASSIGN_OR_RETURN(const int64_t min,
                     info.GetInt(CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE));
    ASSIGN_OR_RETURN(const int64_t max,
                     info.GetInt(CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE));
    ASSIGN_OR_RETURN(const int64_t step,
                     info.GetInt(CUDNN_ATTR_KNOB_INFO_STRIDE));
    worker::KnobRange& range = ranges.emplace_back();
    range.set_type(type);
    range.set_min(min);
    range.set_max(max);
    range.set_step(std::max<int64_t>(step, 1));
  }
  std::ranges::sort(ranges, {}, &worker::KnobRange::type);
  return ranges;
}

absl::StatusOr<ConfigParts> PartsOf(const Descriptor& built,
                                    const v1::Engine& engine) {
  ConfigParts parts = {built};
  for (const v1::Knob& knob : engine.knobs()) {
    RETURN_IF_ERROR(
        parts.knobs
            .emplace_back(built.cudnn(), CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
            .Set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE,
                 knob.type())
            .SetInt(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, knob.value())
            .Finalize("a knob"));
  }
  return parts;
}

// Whether the engine has a kernel with the knobs that `offer` sets.
bool Accepts(const Descriptor& built, const worker::Offer& offer) {
  v1::Engine engine = offer.choice().engine();
  const auto set = [&engine](int type, int64_t value) {
    v1::Knob& knob = *engine.add_knobs();
    knob.set_type(type);
    knob.set_value(value);
  };
  // Unset split-K knobs mean "no split", and cuDNN refuses some reduction modes
  // without a split. So the check uses a split.
  if (std::ranges::count(offer.knobs(), kKnobSplitKBuffers,
                         &worker::KnobRange::type) > 0) {
    set(kKnobSplitKBuffers, 1);
    set(kKnobSplitKSlices, 2);
  }
  const absl::StatusOr<ConfigParts> parts = PartsOf(built, engine);
  Descriptor config(built.cudnn(), CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  return parts.ok() && Configure(*parts, config).ok();
}

// Extends `offer` with each combination of the knobs in `rest`, and adds those
// that cuDNN accepts to `offers`, up to `most`. Few combinations name a kernel.
// But cuDNN reads an unset knob as "any", so one refusal rules out every
// combination that extends the refused one.
void Enumerate(const Descriptor& engine,
               absl::Span<const worker::KnobRange> rest, size_t most,
               worker::Offer& offer, std::vector<worker::Offer>& offers) {
  if (!Accepts(engine, offer)) return;
  if (rest.empty()) {
    offers.push_back(offer);
    return;
  }
  const worker::KnobRange& range = rest.front();
  auto& knobs = *offer.mutable_choice()->mutable_engine()->mutable_knobs();
  v1::Knob& knob = *knobs.Add();
  knob.set_type(range.type());
  for (int64_t value = range.min();
       value <= range.max() && offers.size() < most; value += range.step()) {
    knob.set_value(value);
    Enumerate(engine, rest.subspan(1), most, offer, offers);
  }
  knobs.RemoveLast();
}

}  // namespace

absl::StatusOr<Descriptor> AskHeuristic(const Graph& graph,
                                        cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(graph.descriptor.cudnn(),
                       CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.Nest(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph.descriptor})
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (graph.target.device) {
    heuristic.Nest(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, {*graph.target.device});
  }
  RETURN_IF_ERROR(heuristic.Finalize("the heuristic"));
  return heuristic;
}

absl::StatusOr<std::vector<worker::Offer>> Suggest(
    const Graph& graph, cudnnBackendHeurMode_t mode) {
  ASSIGN_OR_RETURN(const Descriptor heuristic, AskHeuristic(graph, mode));
  ASSIGN_OR_RETURN(const int64_t count,
                   heuristic.GetRaw(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                    CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
  ASSIGN_OR_RETURN(
      const std::vector<Descriptor> configs,
      heuristic.GetNested(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                          CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count));
  std::vector<worker::Offer> offers;
  for (const Descriptor& config : configs) {
    ASSIGN_OR_RETURN(const Descriptor engine, EngineOf(config));
    ASSIGN_OR_RETURN(worker::Offer offer, OfferOf(graph, engine));
    RETURN_IF_ERROR(
        ReadKnobs(config, *offer.mutable_choice()->mutable_engine()));
    offers.push_back(std::move(offer));
  }
  return offers;
}

absl::StatusOr<std::vector<worker::Offer>> ListKernels(const Graph& graph) {
  ASSIGN_OR_RETURN(
      const int64_t count,
      graph.descriptor.GetInt(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT));
  std::vector<worker::Offer> offers;
  for (int64_t index = 0; index < count; ++index) {
    const absl::StatusOr<Descriptor> engine = BuildEngine(graph, index);
    if (!engine.ok()) continue;
    absl::StatusOr<worker::Offer> offer = OfferOf(graph, *engine);
    if (!offer.ok() || offer->notes().down_converts()) continue;
    const absl::StatusOr<KnobRanges> ranges = ReadKnobRanges(*engine);
    if (!ranges.ok()) continue;
    KnobRanges choosers;
    for (const worker::KnobRange& range : *ranges) {
      if (IsLaunchKnob(range.type())) {
        *offer->add_knobs() = range;
      } else {
        choosers.push_back(range);
      }
    }
    Enumerate(*engine, choosers, offers.size() + kMaxKernelsPerEngine, *offer,
              offers);
  }
  return offers;
}

absl::Status Configure(const Graph& graph, const v1::Engine& engine,
                       Descriptor& config) {
  ASSIGN_OR_RETURN(const ConfigParts parts, BuildConfigParts(graph, engine));
  return Configure(parts, config);
}

absl::StatusOr<ConfigParts> BuildConfigParts(const Graph& graph,
                                             const v1::Engine& engine) {
  ASSIGN_OR_RETURN(const Descriptor built, BuildEngine(graph, engine.index()));
  return PartsOf(built, engine);
}

absl::Status Configure(const ConfigParts& parts, Descriptor& config) {
  return config.Nest(CUDNN_ATTR_ENGINECFG_ENGINE, {parts.engine})
      .Nest(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, parts.knobs)
      .Finalize("the engine's configuration");
}

absl::StatusOr<v1::Notes> ReadNotes(const Graph& graph,
                                    const Descriptor& config) {
  ASSIGN_OR_RETURN(const Descriptor engine, EngineOf(config));
  return EngineNotes(graph, engine);
}

}  // namespace tunerd
