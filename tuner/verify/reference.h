// Convolution by its definition, in f64, one output element at a time. It
// shares no code with cuDNN.
#pragma once

#include <cstdint>

#include "tuner/verify/elements.h"

namespace tunerd {

// A position in a tensor of rank 5; a 2D problem has a depth of 1.
struct Index {
  int64_t at[5];
};

struct Operand {
  void* data;
  Index dims;
  Index strides;
};

enum class Result { kY, kX, kW };

struct Geometry {
  Result result;  // Which tensor the pass computes from the other two.
  Format format;
  bool mirrored;
  Operand x, w, y;
  int64_t pad[3], stride[3], dilation[3];
  int64_t groups;
};

// A sum, and the sum of its terms' squares, which tells how large its rounding
// errors may be even where the terms cancel.
struct Sum {
  double value = 0;
  double squares = 0;
};

TUNERD_ANYWHERE const Operand& OutputOf(const Geometry& g) {
  return g.result == Result::kY ? g.y : (g.result == Result::kX ? g.x : g.w);
}

TUNERD_ANYWHERE int64_t Offset(const Operand& tensor, const Index& index) {
  int64_t offset = 0;
  for (int i = 0; i < 5; ++i) offset += index.at[i] * tensor.strides.at[i];
  return offset;
}

TUNERD_ANYWHERE double ValueAt(Format format, const Operand& tensor,
                               const Index& index) {
  return Decode(format, LoadBits(format, tensor.data, Offset(tensor, index)));
}

// The spatial axes that an output's sum runs over.
TUNERD_ANYWHERE const Index& SummedDims(const Geometry& g) {
  return g.result == Result::kW ? g.y.dims : g.w.dims;
}

// The terms of one output's sum, those that fall on padding included.
TUNERD_ANYWHERE int64_t TermCount(const Geometry& g) {
  const Index& dims = SummedDims(g);
  const int64_t outer = g.result == Result::kY   ? g.w.dims.at[1]
                        : g.result == Result::kX ? g.w.dims.at[0] / g.groups
                                                 : g.y.dims.at[0];
  return outer * dims.at[2] * dims.at[3] * dims.at[4];
}

// Term number `term` of the output at `out`.
TUNERD_ANYWHERE double Term(const Geometry& g, const Index& out, int64_t term) {
  Index x = out;
  Index w = out;
  Index y = out;
  for (int axis = 4; axis >= 2; --axis) {
    const int64_t size = SummedDims(g).at[axis];
    (g.result == Result::kW ? y : w).at[axis] = term % size;
    term /= size;
    const int64_t tap =
        g.mirrored ? g.w.dims.at[axis] - 1 - w.at[axis] : w.at[axis];
    const int64_t shift = tap * g.dilation[axis - 2] - g.pad[axis - 2];
    const int64_t stride = g.stride[axis - 2];
    if (g.result == Result::kX) {
      const int64_t start = x.at[axis] - shift;
      if (start < 0 || start % stride != 0) return 0;
      y.at[axis] = start / stride;
      if (y.at[axis] >= g.y.dims.at[axis]) return 0;
    } else {
      x.at[axis] = y.at[axis] * stride + shift;
      if (x.at[axis] < 0 || x.at[axis] >= g.x.dims.at[axis]) return 0;
    }
  }

  // What is left of `term` is a channel of the group, or a sample of the batch.
  const int64_t inputs = g.w.dims.at[1];
  const int64_t outputs = g.w.dims.at[0] / g.groups;
  if (g.result == Result::kY) {
    w.at[0] = y.at[1];
    w.at[1] = term;
    x.at[1] = y.at[1] / outputs * inputs + term;
    return ValueAt(g.format, g.x, x) * ValueAt(g.format, g.w, w);
  }
  if (g.result == Result::kX) {
    w.at[0] = y.at[1] = x.at[1] / inputs * outputs + term;
    w.at[1] = x.at[1] % inputs;
    return ValueAt(g.format, g.y, y) * ValueAt(g.format, g.w, w);
  }
  x.at[0] = y.at[0] = term;
  x.at[1] = w.at[0] / outputs * inputs + w.at[1];
  y.at[1] = w.at[0];
  return ValueAt(g.format, g.x, x) * ValueAt(g.format, g.y, y);
}

// The terms first, first + step, and so on.
TUNERD_ANYWHERE Sum PartialSum(const Geometry& g, const Index& out,
                               int64_t first, int64_t step) {
  Sum sum;
  const int64_t count = TermCount(g);
  for (int64_t i = first; i < count; i += step) {
    const double term = Term(g, out, i);
    sum.value += term;
    sum.squares += term * term;
  }
  return sum;
}

}  // namespace tunerd
