#include "client/preload/shim/attributes.h"

#include <cstring>

#include "dnn/operations.h"

namespace tunerd::preload {
namespace {

// No value of any of cuDNN's enums.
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

bool ReadNumbers(const Attribute& attribute, NotedNumbers& numbers) {
  if (attribute.type != CUDNN_TYPE_INT64 || attribute.count < 1 ||
      attribute.count > NotedNumbers::kMost) {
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

// The note of the one descriptor that the attribute holds.
const ShadowDescriptor* Nested(const Attribute& attribute) {
  cudnnBackendDescriptor_t nested = nullptr;
  return ReadOne(attribute, nested) ? FindShadow(nested) : nullptr;
}

// Parts are copied, since a program may destroy them once they are nested.
bool ReadTensor(const Attribute& attribute, NotedTensor& tensor) {
  const ShadowDescriptor* nested = Nested(attribute);
  if (nested != nullptr) tensor = nested->tensor;
  return nested != nullptr;
}

bool NoteTensor(NotedTensor& tensor, const Attribute& attribute) {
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

bool NoteConvolution(NotedConvolution& convolution,
                     const Attribute& attribute) {
  switch (attribute.name) {
    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE:
      return ReadOne(attribute, convolution.compute_type);
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE:
      return ReadOne(attribute, convolution.mode);
    case CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS:
      return true;  // cuDNN holds the others' lengths to it.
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

bool NoteOperation(NotedGraph& graph, const Attribute& attribute) {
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

bool NoteGraph(NotedGraph& graph, const Attribute& attribute) {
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

bool NoteHeuristics(ShadowDescriptor& note, const Attribute& attribute) {
  if (attribute.name == CUDNN_ATTR_ENGINEHEUR_MODE) {
    return ReadOne(attribute, note.mode);
  }
  if (attribute.name != CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH) return false;
  const ShadowDescriptor* graph = Nested(attribute);
  if (graph == nullptr) return false;
  note.asked_serial = graph->serial;
  return ReadOne(attribute, note.asked_graph);
}

// -1 for a type that is no convolution's operation.
int PassOf(cudnnBackendDescriptorType_t type) {
  for (int pass = 0; pass < 3; ++pass) {
    if (kOperations[pass].type == type) return pass;
  }
  return -1;
}

}  // namespace

void NoteCreation(cudnnBackendDescriptor_t descriptor,
                  cudnnBackendDescriptorType_t type) {
  const int pass = PassOf(type);
  if (pass < 0 && type != CUDNN_BACKEND_TENSOR_DESCRIPTOR &&
      type != CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR &&
      type != CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR &&
      type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
    return;
  }
  ShadowDescriptor* note = AddShadow(descriptor, type);
  if (note == nullptr) return;
  if (pass >= 0) note->graph.pass = static_cast<NotedPass>(pass);
  note->tensor.dtype = kUnset;
  note->graph.convolution.compute_type = kUnset;
  note->graph.convolution.mode = kUnset;
}

bool NoteAttribute(ShadowDescriptor& note, const Attribute& attribute) {
  switch (note.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      return NoteTensor(note.tensor, attribute);
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      return NoteConvolution(note.graph.convolution, attribute);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      return NoteGraph(note.graph, attribute);
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      return note.answer == nullptr && NoteHeuristics(note, attribute);
    default:
      return PassOf(note.type) >= 0 && NoteOperation(note.graph, attribute);
  }
}

}  // namespace tunerd::preload
