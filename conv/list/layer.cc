#include "conv/list/layer.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "conv/problem.h"

namespace tunerd {
namespace {

using Sizes = Layer::Sizes;

template <typename... Args>
absl::Status BadColumn(absl::string_view column,
                       const absl::FormatSpec<Args...>& format,
                       const Args&... args) {
  return Annotate(absl::InvalidArgumentError(absl::StrFormat(format, args...)),
                  column);
}

// Within these bounds, no arithmetic in this file overflows.
absl::Status CheckBounds(absl::string_view column, const Sizes& values,
                         int64_t least) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  for (const int64_t value : values) {
    if (value < least || value > kMost) {
      return BadColumn(column, "must be at %s %d, not %d",
                       value < least ? "least" : "most",
                       value < least ? least : kMost, value);
    }
  }
  return absl::OkStatus();
}

absl::Status SpellOutAxes(Layer& layer) {
  const size_t axes = layer.input.size() - 2;
  const struct {
    const char* column;
    Sizes& values;
    int64_t least;
  } lists[] = {{"kernel", layer.kernel, 1},
               {"stride", layer.stride, 1},
               {"padding", layer.padding, 0},
               {"dilation", layer.dilation, 1},
               {"output_padding", layer.output_padding, 0},
               {"padding_after", layer.padding_after, 0}};
  for (const auto& [column, values, least] : lists) {
    if (&values == &layer.padding_after && values.empty()) continue;
    if (values.size() == 1) values = Sizes(axes, values.front());
    if (values.size() != axes) {
      return BadColumn(column, "has %d values, but the input has %d spatial %s",
                       values.size(), axes, axes == 1 ? "size" : "sizes");
    }
    RETURN_IF_ERROR(CheckBounds(column, values, least));
  }
  return absl::OkStatus();
}

// Where the total is uneven, PyTorch first pads the input by one at its end.
absl::Status ResolveSamePadding(Layer& layer) {
  if (layer.transposed || std::ranges::max(layer.stride) > 1 ||
      !layer.padding_after.empty()) {
    return BadColumn("padding",
                     "'same' needs a stride of 1, no padding_after and a layer "
                     "that is not transposed; give the numbers");
  }
  for (size_t axis = 0; axis < layer.kernel.size(); ++axis) {
    const int64_t total = layer.dilation[axis] * (layer.kernel[axis] - 1);
    layer.padding[axis] = total / 2;
    layer.input[axis + 2] += total % 2;
  }
  layer.same_padding = false;
  return CheckBounds("padding", layer.padding, 0);
}

absl::Status CheckOutputPadding(const Layer& layer) {
  for (size_t axis = 0; axis < layer.stride.size(); ++axis) {
    const int64_t extra = layer.output_padding[axis];
    if (extra > 0 && !layer.transposed) {
      return BadColumn("output_padding", "is for transposed layers only");
    }
    if (extra >= layer.stride[axis]) {
      return BadColumn("output_padding",
                       "must be below the stride, %d, but is %d",
                       layer.stride[axis], extra);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTensors(const Layer& layer) {
  const bool strided = layer.layout == v1::LAYOUT_STRIDED;
  if (strided == layer.tensor_strides.empty()) {
    return BadColumn("layout",
                     "must be 'strided' exactly when tensor_strides is given");
  }
  if (strided && layer.tensor_strides.size() != 3) {
    return BadColumn("tensor_strides",
                     "needs three lists: input / weight / output");
  }
  if (!layer.tensor_alignments.empty() && layer.tensor_alignments.size() != 3) {
    return BadColumn("tensor_alignments",
                     "needs three values: input x weight x output");
  }
  RETURN_IF_ERROR(CheckBounds("tensor_alignments", layer.tensor_alignments, 1));
  return CheckBounds("alignment", {layer.alignment}, 1);
}

absl::StatusOr<Sizes> TransposedOutput(const Layer& layer) {
  const Sizes& after =
      layer.padding_after.empty() ? layer.padding : layer.padding_after;
  Sizes output = {layer.input[0], layer.out_channels};
  for (size_t axis = 0; axis < layer.kernel.size(); ++axis) {
    const int64_t size = (layer.input[axis + 2] - 1) * layer.stride[axis] +
                         (layer.kernel[axis] - 1) * layer.dilation[axis] + 1 +
                         layer.output_padding[axis] - layer.padding[axis] -
                         after[axis];
    if (size < 1) {
      return BadColumn("padding", "leaves no output on spatial axis %d", axis);
    }
    output.push_back(size);
  }
  return output;
}

// Rewrites an error of Canonicalize to name the list's column instead of the
// proto field.
absl::Status InColumnTerms(const absl::Status& status, const Layer& layer) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(status.message(), absl::MaxSplits(": ", 1));
  const auto [field, fault] = parts;
  absl::string_view column = field;
  if (field == "compute_type") {
    column = "compute";
  } else if (field == "w.dims") {
    column = "kernel";
  } else if (absl::EndsWith(field, ".dims")) {
    const bool is_input = (field == "x.dims") != layer.transposed;
    column = is_input ? "input" : "input: the output that it gives";
  } else if (absl::EndsWith(field, ".strides")) {
    column = "tensor_strides";
  } else if (absl::EndsWith(field, ".alignment")) {
    column =
        layer.tensor_alignments.empty() ? "alignment" : "tensor_alignments";
  }
  return BadColumn(column, "%s", fault);
}

void Assign(const Sizes& from, google::protobuf::RepeatedField<int64_t>* to) {
  to->Assign(from.begin(), from.end());
}

// Whether the problem is what Canonicalize makes of a 1D one.
bool IsOneDimensional(const v1::Problem& p) {
  return SpatialDims(p) == 2 && p.layout() != v1::LAYOUT_STRIDED &&
         p.x().dims(2) == 1 && p.w().dims(2) == 1 && p.pad_before(0) == 0 &&
         p.pad_after(0) == 0 && p.stride(0) == 1 && p.dilation(0) == 1;
}

}  // namespace

absl::StatusOr<Layer> SpellOut(Layer layer) {
  if (layer.input.size() < 3 || layer.input.size() > 5) {
    return BadColumn("input",
                     "needs a batch, channels and 1 to 3 spatial sizes, as in "
                     "32x64x56x56, but has %d in all",
                     layer.input.size());
  }
  RETURN_IF_ERROR(CheckBounds("input", layer.input, 1));
  RETURN_IF_ERROR(CheckBounds("out_channels", {layer.out_channels}, 1));
  RETURN_IF_ERROR(CheckBounds("groups", {layer.groups}, 1));
  if (layer.input[1] % layer.groups != 0 ||
      layer.out_channels % layer.groups != 0) {
    return BadColumn(
        "groups",
        "%d does not divide both the %d input and the %d output channels",
        layer.groups, layer.input[1], layer.out_channels);
  }
  RETURN_IF_ERROR(SpellOutAxes(layer));
  if (layer.same_padding) RETURN_IF_ERROR(ResolveSamePadding(layer));
  RETURN_IF_ERROR(CheckOutputPadding(layer));
  RETURN_IF_ERROR(CheckTensors(layer));
  return layer;
}

absl::StatusOr<v1::Problem> ToProblem(const Layer& given) {
  ASSIGN_OR_RETURN(const Layer layer, SpellOut(given));
  v1::Problem p;
  p.set_api(layer.api);
  p.set_pass(layer.pass);
  p.set_dtype(layer.dtype);
  p.set_compute_type(layer.compute);
  p.set_mode(layer.mode);
  p.set_layout(layer.layout);
  p.set_groups(layer.groups);
  Assign(layer.padding, p.mutable_pad_before());
  Assign(layer.padding_after, p.mutable_pad_after());
  Assign(layer.stride, p.mutable_stride());
  Assign(layer.dilation, p.mutable_dilation());

  // The layer's input, weight and output.
  std::array tensors = {p.mutable_x(), p.mutable_w(), p.mutable_y()};
  Sizes weight = {layer.out_channels, layer.input[1] / layer.groups};
  if (layer.transposed) {
    // A transposed layer is an ordinary layer run backwards, so input and
    // output swap.
    std::swap(tensors[0], tensors[2]);
    if (layer.pass == v1::PASS_FWD) p.set_pass(v1::PASS_DGRAD);
    if (layer.pass == v1::PASS_DGRAD) p.set_pass(v1::PASS_FWD);
    weight = {layer.input[1], layer.out_channels / layer.groups};
    ASSIGN_OR_RETURN(const Sizes output, TransposedOutput(layer));
    Assign(output, tensors[2]->mutable_dims());
  }
  weight.insert(weight.end(), layer.kernel.begin(), layer.kernel.end());
  Assign(layer.input, tensors[0]->mutable_dims());
  Assign(weight, tensors[1]->mutable_dims());
  for (size_t i = 0; i < tensors.size(); ++i) {
    tensors[i]->set_alignment(static_cast<int32_t>(
        layer.tensor_alignments.empty() ? layer.alignment
                                        : layer.tensor_alignments[i]));
    if (!layer.tensor_strides.empty()) {
      Assign(layer.tensor_strides[i], tensors[i]->mutable_strides());
    }
  }
  absl::StatusOr<v1::Problem> canonical = Canonicalize(p);
  if (!canonical.ok()) return InColumnTerms(canonical.status(), layer);
  return canonical;
}

Layer ToLayer(const v1::Problem& p) {
  const int first_axis = IsOneDimensional(p) ? 1 : 0;
  const auto spatial = [&](const auto& values, int skip = 0) {
    return Sizes(values.begin() + skip + first_axis, values.end());
  };
  Layer layer = {.dtype = p.dtype(),
                 .layout = p.layout(),
                 .input = spatial(p.x().dims(), 2),
                 .out_channels = p.w().dims(0),
                 .kernel = spatial(p.w().dims(), 2),
                 .stride = spatial(p.stride()),
                 .padding = spatial(p.pad_before()),
                 .dilation = spatial(p.dilation()),
                 .groups = p.groups(),
                 .pass = p.pass(),
                 .alignment = p.x().alignment(),
                 .output_padding = Sizes(SpatialDims(p) - first_axis, 0),
                 .api = p.api(),
                 .mode = p.mode()};
  layer.input.insert(layer.input.begin(), {p.x().dims(0), p.x().dims(1)});
  if (p.compute_type() == v1::DATA_TYPE_F16) layer.compute = p.compute_type();
  if (spatial(p.pad_after()) != layer.padding) {
    layer.padding_after = spatial(p.pad_after());
  }
  const bool aligned_alike = p.w().alignment() == layer.alignment &&
                             p.y().alignment() == layer.alignment;
  for (const v1::Tensor* t : {&p.x(), &p.w(), &p.y()}) {
    if (!aligned_alike) layer.tensor_alignments.push_back(t->alignment());
    if (p.layout() == v1::LAYOUT_STRIDED) {
      layer.tensor_strides.emplace_back(t->strides().begin(),
                                        t->strides().end());
    }
  }
  return layer;
}

bool HasChannelsLast(const Layer& layer) { return layer.input.size() > 3; }

bool IsDepthwise(const Layer& layer) {
  return !layer.transposed && layer.groups > 1 &&
         layer.groups == layer.input[1];
}

bool BypassesCudnn(const Layer& layer) {
  return IsDepthwise(layer) && layer.layout == v1::LAYOUT_NCHW;
}

bool MayHaveUnseenNeighbour(const Layer& layer) {
  const auto is_one = [](int64_t size) { return size == 1; };
  // With one channel or one pixel, both layouts are the same.
  return layer.layout == v1::LAYOUT_NCHW && HasChannelsLast(layer) &&
         std::ranges::all_of(layer.kernel, is_one) && layer.input[1] > 1 &&
         !std::all_of(layer.input.begin() + 2, layer.input.end(), is_one);
}

}  // namespace tunerd
