#include "conv/problem.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace tunerd {
namespace {

using Numbers = google::protobuf::RepeatedField<int64_t>;

// One size, step or padding. cuDNN keeps them in 32 bits.
constexpr int64_t kMaxExtent = std::numeric_limits<int32_t>::max();
// Elements of one tensor: the bytes of three such still fit 63 bits.
constexpr int64_t kMaxSpan = int64_t{1} << 56;

template <typename... Args>
absl::Status Invalid(absl::string_view field,
                     const absl::FormatSpec<Args...>& format,
                     const Args&... args) {
  return absl::InvalidArgumentError(
      absl::StrCat(field, ": ", absl::StrFormat(format, args...)));
}

absl::Status CheckRange(absl::string_view field, const Numbers& values,
                        int64_t least, int64_t most) {
  for (const int64_t value : values) {
    if (value < least) {
      return Invalid(field, "must be at least %d, not %d", least, value);
    }
    if (value > most) {
      return Invalid(field, "must be at most %d, not %d", most, value);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckEnums(const v1::Problem& p) {
  const struct {
    const char* field;
    int value;
    bool (*known)(int);
  } enums[] = {{"api", p.api(), v1::Api_IsValid},
               {"pass", p.pass(), v1::Pass_IsValid},
               {"dtype", p.dtype(), v1::DataType_IsValid},
               {"compute_type", p.compute_type(), v1::DataType_IsValid},
               {"mode", p.mode(), v1::Mode_IsValid},
               {"layout", p.layout(), v1::Layout_IsValid}};
  for (const auto& [field, value, known] : enums) {
    if (!known(value)) return Invalid(field, "unknown value %d", value);
  }
  if (p.pass() == v1::PASS_UNSPECIFIED) return Invalid("pass", "is required");
  if (p.dtype() == v1::DATA_TYPE_UNSPECIFIED) {
    return Invalid("dtype", "is required");
  }
  return absl::OkStatus();
}

absl::Status FillEnums(v1::Problem& p) {
  if (p.api() == v1::API_UNSPECIFIED) p.set_api(v1::API_GRAPH);
  if (p.mode() == v1::MODE_UNSPECIFIED) p.set_mode(v1::MODE_CROSS_CORRELATION);
  if (p.layout() == v1::LAYOUT_UNSPECIFIED) p.set_layout(v1::LAYOUT_NCHW);
  const v1::DataType usual =
      p.dtype() == v1::DATA_TYPE_F64 ? v1::DATA_TYPE_F64 : v1::DATA_TYPE_F32;
  if (p.compute_type() == v1::DATA_TYPE_UNSPECIFIED) p.set_compute_type(usual);
  const bool true_half =
      p.dtype() == v1::DATA_TYPE_F16 && p.compute_type() == v1::DATA_TYPE_F16;
  if (p.compute_type() != usual && !true_half) {
    return Invalid("compute_type",
                   "must be f64 for f64 data, f16 or f32 for f16 data, and "
                   "otherwise f32");
  }
  return absl::OkStatus();
}

// Leaves one value for each spatial axis.
absl::Status FillAxes(absl::string_view field, int axes, int64_t least,
                      Numbers& values) {
  if (values.size() <= 1) {
    const int64_t value = values.empty() ? least : values[0];
    values.Resize(axes, value);
  }
  if (values.size() != axes) {
    return Invalid(field, "has %d values for %d spatial axes", values.size(),
                   axes);
  }
  return CheckRange(field, values, least, kMaxExtent);
}

absl::Status FillGeometry(v1::Problem& p) {
  const int rank = p.x().dims_size();
  if (rank < 3 || rank > 5) {
    return Invalid("x.dims",
                   "needs a batch, channels and 1 to 3 spatial sizes, but has "
                   "%d values",
                   rank);
  }
  if (p.w().dims_size() != rank) {
    return Invalid("w.dims", "has %d values, but x.dims has %d",
                   p.w().dims_size(), rank);
  }
  RETURN_IF_ERROR(CheckRange("x.dims", p.x().dims(), 1, kMaxExtent));
  RETURN_IF_ERROR(CheckRange("w.dims", p.w().dims(), 1, kMaxExtent));
  if (p.pad_after().empty()) *p.mutable_pad_after() = p.pad_before();
  const int axes = rank - 2;
  RETURN_IF_ERROR(FillAxes("pad_before", axes, 0, *p.mutable_pad_before()));
  RETURN_IF_ERROR(FillAxes("pad_after", axes, 0, *p.mutable_pad_after()));
  RETURN_IF_ERROR(FillAxes("stride", axes, 1, *p.mutable_stride()));
  return FillAxes("dilation", axes, 1, *p.mutable_dilation());
}

absl::Status FillGroups(v1::Problem& p) {
  const int64_t inputs = p.x().dims(1);
  const int64_t outputs = p.w().dims(0);
  if (p.groups() < 0) {
    return Invalid("groups", "must be at least 1, not %d", p.groups());
  }
  if (p.groups() == 0) {
    p.set_groups(std::max<int64_t>(inputs / p.w().dims(1), 1));
  }
  if (inputs % p.groups() != 0 || outputs % p.groups() != 0) {
    return Invalid("groups",
                   "%d does not divide both the %d input and the %d output "
                   "channels",
                   p.groups(), inputs, outputs);
  }
  if (p.w().dims(1) != inputs / p.groups()) {
    return Invalid("w.dims",
                   "has %d input channels, but x has %d in each of %d groups",
                   p.w().dims(1), inputs / p.groups(), p.groups());
  }
  return absl::OkStatus();
}

absl::Status FillOutputDims(v1::Problem& p) {
  Numbers dims;
  dims.Add(p.x().dims(0));
  dims.Add(p.w().dims(0));
  for (int axis = 0; axis < SpatialDims(p); ++axis) {
    const int64_t padded =
        p.x().dims(axis + 2) + p.pad_before(axis) + p.pad_after(axis);
    const int64_t reach = (p.w().dims(axis + 2) - 1) * p.dilation(axis) + 1;
    if (reach > padded) {
      return Invalid("w.dims",
                     "the kernel spans %d on spatial axis %d, but the padded "
                     "input only %d",
                     reach, axis, padded);
    }
    dims.Add((padded - reach) / p.stride(axis) + 1);
  }
  RETURN_IF_ERROR(CheckRange("y.dims", dims, 1, kMaxExtent));
  if (!p.y().dims().empty() && !std::ranges::equal(p.y().dims(), dims)) {
    return Invalid("y.dims", "is %s, but the other fields give %s",
                   absl::StrJoin(p.y().dims(), "x"), absl::StrJoin(dims, "x"));
  }
  *p.mutable_y()->mutable_dims() = dims;
  return absl::OkStatus();
}

// Checks that no two elements share an address and that the span is in range.
absl::Status CheckStrides(const std::string& field, const v1::Tensor& t) {
  if (t.strides_size() != t.dims_size()) {
    return Invalid(field, "has %d values for %d dims", t.strides_size(),
                   t.dims_size());
  }
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int i = 0; i < t.dims_size(); ++i) {
    if (t.dims(i) > 1) axes.emplace_back(t.strides(i), t.dims(i));
  }
  std::ranges::sort(axes);
  int64_t span = 1;
  for (const auto& [stride, size] : axes) {
    if (stride < 1) return Invalid(field, "must be at least 1, not %d", stride);
    if (stride < span) return Invalid(field, "make elements overlap");
    if (stride > (kMaxSpan - span) / (size - 1)) {
      return Invalid(field, "overflow: the tensor spans over 2^56 elements");
    }
    span += stride * (size - 1);
  }
  return absl::OkStatus();
}

absl::Status FillTensor(const std::string& name, v1::Layout layout,
                        v1::DataType dtype, v1::Tensor& t) {
  int64_t elements = 1;
  for (const int64_t size : t.dims()) {
    if (size > kMaxSpan / elements) {
      return Invalid(name + ".dims", "overflow: over 2^56 elements");
    }
    elements *= size;
  }
  if (t.strides().empty()) {
    if (layout == v1::LAYOUT_STRIDED) {
      return Invalid(name + ".strides", "are required with a strided layout");
    }
    const std::vector<int64_t> packed = PackedStrides(t.dims(), layout);
    t.mutable_strides()->Assign(packed.begin(), packed.end());
  }
  RETURN_IF_ERROR(CheckStrides(name + ".strides", t));

  if (t.alignment() == 0) t.set_alignment(kMaxAlignment);
  if (t.alignment() < ElementBytes(dtype) ||
      !std::has_single_bit(static_cast<uint32_t>(t.alignment()))) {
    return Invalid(name + ".alignment",
                   "must be a power of two of at least %d bytes, not %d",
                   ElementBytes(dtype), t.alignment());
  }
  t.set_alignment(std::min(t.alignment(), kMaxAlignment));
  return absl::OkStatus();
}

void Insert(Numbers& values, int index, int64_t value) {
  values.Add(value);
  std::rotate(values.begin() + index, values.end() - 1, values.end());
}

// cuDNN has no 1D convolutions; frameworks add a height of 1.
void PromoteTo2d(v1::Problem& p) {
  for (v1::Tensor* t : {p.mutable_x(), p.mutable_w(), p.mutable_y()}) {
    Insert(*t->mutable_dims(), 2, 1);
    Insert(*t->mutable_strides(), 2, 1);
  }
  Insert(*p.mutable_pad_before(), 0, 0);
  Insert(*p.mutable_pad_after(), 0, 0);
  Insert(*p.mutable_stride(), 0, 1);
  Insert(*p.mutable_dilation(), 0, 1);
}

v1::Layout DeriveLayout(const v1::Problem& p) {
  for (const v1::Layout layout : {v1::LAYOUT_NCHW, v1::LAYOUT_NHWC}) {
    if (IsPacked(p.x(), layout) && IsPacked(p.w(), layout) &&
        IsPacked(p.y(), layout)) {
      return layout;
    }
  }
  return v1::LAYOUT_STRIDED;
}

// Gives each axis of size 1 the stride that continues the axis inside it. For
// a packed tensor that is the packed value, from which cuDNN infers the layout.
void NormalizeUnitAxes(v1::Layout layout, v1::Tensor& t) {
  const bool channels_last =
      layout == v1::LAYOUT_STRIDED
          ? t.dims(1) > 1 && t.strides(1) == 1 && !IsPacked(t, v1::LAYOUT_NCHW)
          : layout == v1::LAYOUT_NHWC;
  std::vector<int> inner_first(t.dims_size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  if (channels_last) {
    std::rotate(inner_first.begin(), inner_first.end() - 2,
                inner_first.end() - 1);
  }
  int64_t next = 1;
  for (const int axis : inner_first) {
    if (t.dims(axis) == 1) t.set_strides(axis, next);
    next = std::max(next, t.strides(axis) * t.dims(axis));
  }
}

}  // namespace

absl::StatusOr<v1::Problem> Canonicalize(const v1::Problem& problem) {
  RETURN_IF_ERROR(CheckEnums(problem));
  v1::Problem p = problem;
  p.DiscardUnknownFields();
  RETURN_IF_ERROR(FillEnums(p));
  RETURN_IF_ERROR(FillGeometry(p));
  RETURN_IF_ERROR(FillGroups(p));
  RETURN_IF_ERROR(FillOutputDims(p));
  RETURN_IF_ERROR(FillTensor("x", p.layout(), p.dtype(), *p.mutable_x()));
  RETURN_IF_ERROR(FillTensor("w", p.layout(), p.dtype(), *p.mutable_w()));
  RETURN_IF_ERROR(FillTensor("y", p.layout(), p.dtype(), *p.mutable_y()));
  if (SpatialDims(p) == 1) PromoteTo2d(p);
  p.set_layout(DeriveLayout(p));
  for (v1::Tensor* t : {p.mutable_x(), p.mutable_w(), p.mutable_y()}) {
    NormalizeUnitAxes(p.layout(), *t);
  }
  return p;
}

std::vector<int64_t> PackedStrides(absl::Span<const int64_t> dims,
                                   v1::Layout layout) {
  const bool channels_last = layout == v1::LAYOUT_NHWC;
  std::vector<int64_t> strides(dims.size());
  int64_t next = channels_last ? dims[1] : 1;
  for (size_t axis = dims.size() - 1; axis >= 2; --axis) {
    strides[axis] = next;
    next *= dims[axis];
  }
  strides[1] = channels_last ? 1 : next;
  strides[0] = channels_last ? next : next * dims[1];
  return strides;
}

bool IsPacked(const v1::Tensor& tensor, v1::Layout layout) {
  const std::vector<int64_t> packed = PackedStrides(tensor.dims(), layout);
  for (int i = 0; i < tensor.dims_size(); ++i) {
    if (tensor.dims(i) > 1 && tensor.strides(i) != packed[i]) return false;
  }
  return true;
}

std::optional<v1::Problem> InOtherLayout(const v1::Problem& problem) {
  const v1::Layout layout = problem.layout();
  if (layout != v1::LAYOUT_NCHW && layout != v1::LAYOUT_NHWC) {
    return std::nullopt;
  }
  v1::Problem other = problem;
  other.set_layout(layout == v1::LAYOUT_NCHW ? v1::LAYOUT_NHWC
                                             : v1::LAYOUT_NCHW);
  for (v1::Tensor* t :
       {other.mutable_x(), other.mutable_w(), other.mutable_y()}) {
    t->clear_strides();
  }
  absl::StatusOr<v1::Problem> canonical = Canonicalize(other);
  if (!canonical.ok() || canonical->layout() == layout) return std::nullopt;
  return *std::move(canonical);
}

int ElementBytes(v1::DataType dtype) {
  switch (dtype) {
    case v1::DATA_TYPE_F64:
      return 8;
    case v1::DATA_TYPE_F32:
      return 4;
    default:
      return 2;
  }
}

int64_t Elements(const v1::Tensor& tensor) {
  return std::accumulate(tensor.dims().begin(), tensor.dims().end(), int64_t{1},
                         std::multiplies<>());
}

int64_t Span(const v1::Tensor& tensor) {
  int64_t span = 1;
  for (int i = 0; i < tensor.dims_size(); ++i) {
    span += (tensor.dims(i) - 1) * tensor.strides(i);
  }
  return span;
}

const v1::Tensor& Output(const v1::Problem& problem) {
  switch (problem.pass()) {
    case v1::PASS_DGRAD:
      return problem.x();
    case v1::PASS_WGRAD:
      return problem.w();
    default:
      return problem.y();
  }
}

int64_t TensorBytes(const v1::Problem& problem) {
  return (Span(problem.x()) + Span(problem.w()) + Span(problem.y())) *
         ElementBytes(problem.dtype());
}

double Flops(const v1::Problem& problem) {
  const int64_t terms = Elements(problem.w()) / problem.w().dims(0);
  return 2.0 * static_cast<double>(Elements(problem.y())) *
         static_cast<double>(terms);
}

}  // namespace tunerd
