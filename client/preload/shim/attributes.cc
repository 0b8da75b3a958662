#include "client/preload/shim/attributes.h"

#include <cstring>

#include "dnn/operations.h"

namespace tunerd::preload {
namespace {

// Differs from every value of cuDNN's enums.
constexpr int kUnset = -1;

template <typename T>
bool ReadOne(const Attribute& attribute, T& value) {
  if (attribute.count != 1) return false;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a handle is a pointer.
  std::memcpy(&value, attribute.values, sizeof value);
  return true;
}

bool ReadInt(const Attribute& attribute, int64_t& value) {
  return attribute.type == CUDNN_TYPE_INT64 && ReadOne(attribute, value);
}

bool ReadNumbers(const Attribute& attribute, ShadowInts& numbers) {
  if (attribute.type != CUDNN_TYPE_INT64 || attribute.count < 1 ||
      attribute.count > ShadowInts::kMost) {
    return false;
  }
  numbers.count = static_cast<int>(attribute.count);
  std::memcpy(numbers.values, attribute.values,
              numbers.count * sizeof(int64_t));
  return true;
}

template <typename T>
bool Equals(const Attribute& attribute, T expected) {
  T value{};
  return ReadOne(attribute, value) && value == expected;
}

bool IsScalar(const Attribute& attribute, float expected) {
  return attribute.type == CUDNN_TYPE_DOUBLE
             ? Equals<double>(attribute, expected)
             : attribute.type == CUDNN_TYPE_FLOAT &&
                   Equals(attribute, expected);
}

// The shadow of the one descriptor that the attribute holds.
const ShadowDescriptor* Nested(const Attribute& attribute) {
  cudnnBackendDescriptor_t nested = nullptr;
  return ReadOne(attribute, nested) ? FindShadow(nested) : nullptr;
}

// Parts are copied, since a program may destroy them once they are nested.
bool ReadTensor(const Attribute& attribute, ShadowTensor& tensor) {
  const ShadowDescriptor* nested = Nested(attribute);
  if (nested != nullptr) tensor = nested->tensor;
  return nested != nullptr;
}

bool RecordTensor(ShadowTensor& tensor, const Attribute& attribute) {
  switch (attribute.name) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE:
      return ReadOne(attribute, tensor.dtype);
    case CUDNN_ATTR_TENSOR_DIMENSIONS:
      return ReadNumbers(attribute, tensor.dims);
    case CUDNN_ATTR_TENSOR_STRIDES:
      return ReadNumbers(attribute, tensor.strides);
    case CUDNN_ATTR_TENSOR_UNIQUE_ID:
      return ReadInt(attribute, tensor.uid);
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT:
      return ReadInt(attribute, tensor.alignment);
    case CUDNN_ATTR_TENSOR_IS_VIRTUAL:
    case CUDNN_ATTR_TENSOR_IS_BY_VALUE:
      return Equals<char>(attribute, 0);
    default:
      return false;
  }
}

bool RecordConvolution(ShadowConvolution& convolution,
                       const Attribute& attribute) {
  switch (attribute.name) {
    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE:
      return ReadOne(attribute, convolution.compute_type);
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE:
      return ReadOne(attribute, convolution.mode);
    case CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS:
      return true;  // cuDNN checks it against the arrays' lengths.
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS:
      return ReadNumbers(attribute, convolution.pad_before);
    case CUDNN_ATTR_CONVOLUTION_POST_PADDINGS:
      return ReadNumbers(attribute, convolution.pad_after);
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES:
      return ReadNumbers(attribute, convolution.stride);
    case CUDNN_ATTR_CONVOLUTION_DILATIONS:
      return ReadNumbers(attribute, convolution.dilation);
    default:
      return false;
  }
}

bool RecordOperation(ShadowGraph& graph, const Attribute& attribute) {
  const OperationNames& names = kOperations[static_cast<int>(graph.pass)];
  const cudnnBackendAttributeName_t name = attribute.name;
  if (name == names.x) return ReadTensor(attribute, graph.x);
  if (name == names.w) return ReadTensor(attribute, graph.w);
  if (name == names.y) return ReadTensor(attribute, graph.y);
  if (name == names.alpha) return IsScalar(attribute, 1);
  if (name == names.beta) return IsScalar(attribute, 0);
  const ShadowDescriptor* nested =
      name == names.convolution ? Nested(attribute) : nullptr;
  if (nested != nullptr) graph.convolution = nested->graph.convolution;
  return nested != nullptr;
}

bool RecordGraph(ShadowGraph& graph, const Attribute& attribute) {
  if (attribute.name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) {
    return ReadOne(attribute, graph.handle);
  }
  if (attribute.name != CUDNN_ATTR_OPERATIONGRAPH_OPS) return false;
  const ShadowDescriptor* operation = Nested(attribute);
  // A second operation may also come in a call of its own.
  if (operation == nullptr || graph.x.dims.count != 0) return false;
  cudnnHandle_t handle = graph.handle;
  graph = operation->graph;
  graph.handle = handle;
  return true;
}

bool RecordHeuristics(ShadowDescriptor& shadow, const Attribute& attribute) {
  if (attribute.name == CUDNN_ATTR_ENGINEHEUR_MODE) {
    return ReadOne(attribute, shadow.mode);
  }
  if (attribute.name != CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH) return false;
  const ShadowDescriptor* graph = Nested(attribute);
  if (graph == nullptr) return false;
  shadow.asked_serial = graph->serial;
  return ReadOne(attribute, shadow.asked_graph);
}

template <typename T>
bool ReadPerTensor(const Attribute& attribute, cudnnBackendAttributeType_t type,
                   T (&values)[ShadowPack::kTensors]) {
  if (attribute.type != type || attribute.count != ShadowPack::kTensors) {
    return false;
  }
  std::memcpy(values, attribute.values, sizeof values);
  return true;
}

bool RecordPack(ShadowPack& pack, const Attribute& attribute) {
  switch (attribute.name) {
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS:
      return ReadPerTensor(attribute, CUDNN_TYPE_INT64, pack.uids);
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
      return ReadPerTensor(attribute, CUDNN_TYPE_VOID_PTR, pack.addresses);
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE:
      return attribute.values != nullptr && ReadOne(attribute, pack.workspace);
    default:
      return false;
  }
}

// Returns -1 unless the type is a convolution operation.
int PassOf(cudnnBackendDescriptorType_t type) {
  for (int pass = 0; pass < 3; ++pass) {
    if (kOperations[pass].type == type) return pass;
  }
  return -1;
}

}  // namespace

void RecordCreation(cudnnBackendDescriptor_t descriptor,
                    cudnnBackendDescriptorType_t type) {
  const int pass = PassOf(type);
  if (pass < 0 && type != CUDNN_BACKEND_TENSOR_DESCRIPTOR &&
      type != CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR &&
      type != CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR &&
      type != CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR &&
      type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    return;
  }
  ShadowDescriptor* shadow = AddShadow(descriptor, type);
  if (shadow == nullptr) return;
  if (pass >= 0) shadow->graph.pass = static_cast<ShadowPass>(pass);
  shadow->tensor.dtype = kUnset;
  shadow->graph.convolution.compute_type = kUnset;
  shadow->graph.convolution.mode = kUnset;
}

bool RecordAttribute(ShadowDescriptor& shadow, const Attribute& attribute) {
  switch (shadow.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      return RecordTensor(shadow.tensor, attribute);
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      return RecordConvolution(shadow.graph.convolution, attribute);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      return RecordGraph(shadow.graph, attribute);
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      return !shadow.asked && RecordHeuristics(shadow, attribute);
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      return RecordPack(shadow.pack, attribute);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return attribute.name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE ||
             attribute.name == CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE;
    default:
      return PassOf(shadow.type) >= 0 &&
             RecordOperation(shadow.graph, attribute);
  }
}

}  // namespace tunerd::preload
