#include <algorithm>
#include <memory>
#include <vector>

#include "dnn/operations.h"
#include "tests/client/fake/gpu.h"
#include "tests/client/fake/torch.h"
#include "tests/client/fake/torch_memory.h"

namespace tunerd {
namespace {

using Raw = std::shared_ptr<void>;
using Raws = std::vector<Raw>;
using Ints = std::vector<int64_t>;
using Name = cudnnBackendAttributeName_t;

Raw New(cudnnBackendDescriptorType_t type) {
  void* raw = nullptr;
  ThrowUnlessSuccess(cudnnBackendCreateDescriptor(type, &raw));
  return {raw, [](void* old) { cudnnBackendDestroyDescriptor(old); }};
}

template <typename T>
void Set(const Raw& on, Name name, cudnnBackendAttributeType_t type, T value) {
  ThrowUnlessSuccess(cudnnBackendSetAttribute(on.get(), name, type, 1, &value));
}

void SetInts(const Raw& on, Name name, const Ints& values) {
  ThrowUnlessSuccess(cudnnBackendSetAttribute(
      on.get(), name, CUDNN_TYPE_INT64, std::ssize(values), values.data()));
}

std::vector<void*> Pointers(const Raws& all) {
  std::vector<void*> pointers;
  for (const Raw& each : all) pointers.push_back(each.get());
  return pointers;
}

void Nest(const Raw& on, Name name, const Raws& parts) {
  ThrowUnlessSuccess(
      cudnnBackendSetAttribute(on.get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                               std::ssize(parts), Pointers(parts).data()));
}

Raw Finalized(Raw raw) {
  ThrowUnlessSuccess(cudnnBackendFinalize(raw.get()));
  return raw;
}

template <typename T = int64_t>
T Get(const Raw& from, Name name,
      cudnnBackendAttributeType_t type = CUDNN_TYPE_INT64) {
  T value{};
  ThrowUnlessSuccess(
      cudnnBackendGetAttribute(from.get(), name, type, 1, nullptr, &value));
  return value;
}

// Returns how many there are.
int64_t GetInto(const Raw& from, Name name, const Raws& into) {
  int64_t count = -1;
  ThrowUnlessSuccess(cudnnBackendGetAttribute(
      from.get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(into), &count,
      Pointers(into).data()));
  return count;
}

Raws GetNested(const Raw& from, Name name, cudnnBackendDescriptorType_t type,
               int64_t most) {
  Raws nested(most);
  for (Raw& each : nested) each = New(type);
  nested.resize(GetInto(from, name, nested));
  return nested;
}

Raw EngineIn(const Raw& config) {
  return GetNested(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                   CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
      .at(0);
}

Raws KnobsIn(const Raw& config) {
  return GetNested(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                   CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                   CUDNN_KNOB_TYPE_COUNTS);
}

// As FormatChoice writes it.
std::string Tag(const Raw& config) {
  std::map<int, int64_t> knobs;
  for (const Raw& knob : KnobsIn(config)) {
    knobs[Get<int>(knob, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE,
                   CUDNN_TYPE_KNOB_TYPE)] =
        Get(knob, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  }
  std::string tag = "eng" + std::to_string(Get(EngineIn(config),
                                               CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  for (const auto& [type, value] : knobs) {
    tag += "_k" + std::to_string(type) + "=" + std::to_string(value);
  }
  return tag;
}

bool HasNote(const Raw& config, cudnnBackendNumericalNote_t note) {
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  int64_t count = 0;
  ThrowUnlessSuccess(cudnnBackendGetAttribute(
      EngineIn(config).get(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
      CUDNN_TYPE_NUMERICAL_NOTE, std::size(notes), &count, notes));
  return std::count(notes, notes + count, note) > 0;
}

// "odd" makes the graph one that the shim must leave alone.
class GraphConvolution {
 public:
  GraphConvolution(cudnnHandle_t handle, const Words& step, Words& report)
      : handle_(handle), step_(step), report_(report) {
    report_["listed"] = report_["fallback"] = report_["ran"] = "";
  }

  void Run() {
    if (step_.contains("kept")) {
      report_["work"] =
          Execute(KeptPlan(),
                  Get(KeptPlan(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
      return;
    }
    if (step_.contains("xla")) return RunAsXla();
    if (step_.contains("benchmark")) {
      const Raw graph = NewGraph();
      Raws configs = Ask(graph, CUDNN_HEUR_MODE_INSTANT);
      for (const Raw& more : Ask(graph, CUDNN_HEUR_MODE_FALLBACK)) {
        configs.push_back(more);
      }
      // The first stands for the fastest.
      for (const Raw& config : configs) Try(config);
      return;
    }
    const auto attempt = [&](cudnnBackendHeurMode_t mode, bool top_only) {
      // The graph is gone by the time that its plans are built.
      const Raws configs = Ask(NewGraph(), mode, top_only);
      return std::ranges::any_of(configs, [&](auto& c) { return Try(c); });
    };
    // Newer versions ask in three stages: for one result, all, and FALLBACK.
    if (step_.contains("top_first") && attempt(CUDNN_HEUR_MODE_INSTANT, true)) {
      return;
    }
    if (!attempt(CUDNN_HEUR_MODE_INSTANT, false)) {
      attempt(CUDNN_HEUR_MODE_FALLBACK, false);
    }
  }

 private:
  // XLA asks in two modes and builds every plan. It keeps only the engine and
  // the knobs that it reads back from one, and later builds that plan anew.
  void RunAsXla() {
    const Raw graph = NewGraph();
    Raws configs = Ask(graph, CUDNN_HEUR_MODE_B);
    for (const Raw& more : Ask(graph, CUDNN_HEUR_MODE_A)) {
      configs.push_back(more);
    }
    const Raw plan = New(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    Nest(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configs.at(0)});
    report_["compiled_workspace"] = std::to_string(
        Get(Finalized(plan), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
    const Raw kept = GetNested(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                               CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 1)
                         .at(0);

    const Raw engine = New(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    const Raw later_graph = NewGraph();
    Nest(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {later_graph});
    SetInts(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX,
            {Get(EngineIn(kept), CUDNN_ATTR_ENGINE_GLOBAL_INDEX)});
    const Raw config = New(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    Nest(config, CUDNN_ATTR_ENGINECFG_ENGINE, {Finalized(engine)});
    const Raws knobs = KnobsIn(kept);
    if (!knobs.empty()) Nest(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
    Try(Finalized(config));
  }

  // A single channel gets the stride of channels last.
  Raw NewTensor(int64_t uid, const Ints& dims, bool is_virtual = false) const {
    const Raw tensor = New(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    Set(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
        CUDNN_DATA_FLOAT);
    SetInts(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, dims);
    SetInts(tensor, CUDNN_ATTR_TENSOR_STRIDES,
            {dims[1] * dims[2] * dims[3], dims[1] == 1 ? 1 : dims[2] * dims[3],
             dims[3], 1});
    SetInts(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, {uid + step_.Number("uids")});
    SetInts(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT,
            {step_.Number("alignment", 32)});
    if (is_virtual) {
      Set(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true);
    }
    if (step_.Is("odd", "tensor")) {
      SetInts(tensor, CUDNN_ATTR_TENSOR_VECTOR_COUNT, {1});
    }
    return Finalized(tensor);
  }

  static Raw NewConvolution() {
    const Raw made = New(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    Set(made, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
        CUDNN_DATA_FLOAT);
    Set(made, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
        CUDNN_CROSS_CORRELATION);
    SetInts(made, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2});
    SetInts(made, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {0, 0});
    SetInts(made, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {0, 0});
    SetInts(made, CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1});
    SetInts(made, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {1, 1});
    return Finalized(made);
  }

  Raw NewRelu(const Raw& input, const Ints& dims) const {
    const Raw relu = New(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    Set(relu, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
        CUDNN_POINTWISE_RELU_FWD);
    Set(relu, CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE,
        CUDNN_DATA_FLOAT);
    const Raw operation = New(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    Nest(operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
         {Finalized(relu)});
    Nest(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {input});
    Nest(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
         {NewTensor('z', dims)});
    return Finalized(operation);
  }

  Raw NewGraph() const {
    const OperationNames& names = kOperations[step_.Is("pass", "dgrad")   ? 1
                                              : step_.Is("pass", "wgrad") ? 2
                                                                          : 0];
    const Ints dims = {step_.Number("batch", 8), 64, 26, 26};
    const int64_t channels = step_.Number("channels", 64);
    const Raw x = NewTensor('x', {dims[0], channels, 28, 28});
    const Raw y = NewTensor('y', dims, step_.Is("odd", "fused"));
    const Raw w = NewTensor('w', {64, channels, 3, 3});
    const Raw convolution = NewConvolution();
    const Raw operation = New(names.type);
    Nest(operation, names.x, {x});
    Nest(operation, names.w, {w});
    Nest(operation, names.y, {y});
    Nest(operation, names.convolution, {convolution});
    Set(operation, names.alpha, CUDNN_TYPE_FLOAT, 1.0F);
    Set(operation, names.beta, CUDNN_TYPE_FLOAT,
        step_.Is("odd", "beta") ? 1.0F : 0.0F);
    Raws operations = {Finalized(operation)};
    if (step_.Is("odd", "fused")) operations.push_back(NewRelu(y, dims));

    const Raw graph = New(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    Nest(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
    if (!step_.Is("odd", "handle")) {
      Set(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_);
    }
    return Finalized(graph);
  }

  Raws Ask(const Raw& graph, cudnnBackendHeurMode_t mode,
           bool top_only = false) {
    const Raw heuristics = New(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    Nest(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph});
    Set(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (step_.Is("odd", "heuristics")) {
      Set(heuristics, CUDNN_ATTR_ENGINEHEUR_SM_COUNT_TARGET, CUDNN_TYPE_INT32,
          64);
    }
    Finalized(heuristics);
    Raws configs = GetNested(
        heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
        top_only ? 1 : GetInto(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, {}));
    if (step_.contains("inspect")) {
      report_["mode"] = std::to_string(Get<int>(
          heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE));
    }

    std::string& list =
        report_[mode == CUDNN_HEUR_MODE_FALLBACK ? "fallback" : "listed"];
    list.clear();
    for (const Raw& config : configs) list += Tag(config) + ",";
    std::erase_if(configs, [&](const Raw& config) {
      return HasNote(config, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
             (step_.contains("deterministic") &&
              HasNote(config, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) ||
             (step_.contains("no_tf32") &&
              HasNote(config, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
    });
    return configs;
  }

  // "memory" is the largest workspace that can be allocated. "blind" allocates
  // that much without asking the plan. "keep" saves the plan for "kept".
  bool Try(const Raw& config) try {
    const Raw plan = New(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    Nest(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config});
    if (step_.contains("plan_handle")) {
      Set(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_);
    }
    // The front end's graph class, which ONNX Runtime uses, adds this.
    if (step_.contains("kernel_cache")) {
      const Raw cache = New(CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);
      Nest(cache, CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, {NewGraph()});
      Nest(plan, CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, {Finalized(cache)});
    }
    Finalized(plan);
    const std::string tag = Tag(config);
    // "refuse" is an engine on the framework's own block list.
    if (Get(EngineIn(config), CUDNN_ATTR_ENGINE_GLOBAL_INDEX) ==
        step_.Number("refuse", -1)) {
      return false;
    }
    const int64_t most = step_.Number("memory", INT64_MAX);
    const int64_t bytes =
        step_.contains("blind")
            ? most
            : Get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    if (bytes > most) return false;
    const std::string work = Execute(plan, bytes);
    if (report_["ran"].empty()) {
      report_["ran"] = tag;
      report_["work"] = work;
      report_["workspace"] = std::to_string(bytes);
      if (step_.contains("keep")) KeptPlan() = plan;
    }
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }

  // Executes the plan "executions" times, and describes the last.
  std::string Execute(const Raw& plan, int64_t workspace_bytes) const {
    const TorchMemory memory(workspace_bytes, step_.Number("offset"));
    const int64_t uid = step_.Number("uids");
    void* const tensors[] = {memory.x(), memory.y(), memory.w()};
    const Raw pack = New(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    ThrowUnlessSuccess(cudnnBackendSetAttribute(
        pack.get(), CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
        std::ssize(tensors), tensors));
    SetInts(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS,
            {'x' + uid, 'y' + uid, 'w' + uid});
    Set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
        memory.workspace());
    if (step_.Is("odd", "pack")) {
      SetInts(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {'x', 'y', 'z'});
    }
    Finalized(pack);
    for (int64_t i = 0; i < step_.Number("executions", 1); ++i) {
      EnqueuedWork().clear();
      ThrowUnlessSuccess(cudnnBackendExecute(handle_, plan.get(), pack.get()));
    }
    return memory.Describe(EnqueuedWork(), handle_);
  }

  static Raw& KeptPlan() {
    static Raw& plan = *new Raw;
    return plan;
  }

  cudnnHandle_t handle_;
  const Words& step_;
  Words& report_;
};

}  // namespace

void ConvolveByGraph(cudnnHandle_t handle, const Words& step, Words& report) {
  GraphConvolution(handle, step, report).Run();
}

}  // namespace tunerd
