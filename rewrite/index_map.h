// Where each element of an outer tensor lies in the inner one. These are plain
// numbers, so that the copy kernels can be set up from them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace tunerd::rewrite {

// Every map has three spatial axes. The first of a 2D problem has size 1.
inline constexpr int kAxes = 3;

// One spatial axis of x or y. An inner position, a "row", has `window` outer
// positions among its channels. Place `a` of row `i` holds the outer position
//
//   start + i * step + a * spacing
//
// and is zero, or unused, where that lies outside [0, size).
struct AxisMap {
  int64_t size = 1;
  int64_t stride = 0;  // The outer tensor's, in elements.
  int64_t rows = 1;
  int64_t start = 0;
  int64_t step = 1;
  int64_t window = 1;
  int64_t spacing = 1;
};

// x or y. The inner tensor is packed. Each of its groups has `width` channels:
// one for each outer channel and place in the windows, and then padding.
struct TensorMap {
  int64_t batch = 1;
  int64_t batch_stride = 0;
  int64_t groups = 1;
  int64_t channels = 1;  // The outer ones of one inner group.
  int64_t channel_stride = 0;
  int64_t width = 1;
  // Whether the outer channel varies faster along the inner channels than the
  // place in the window. It does where it does in the outer tensor's memory.
  bool channel_fastest = false;
  bool inner_channels_last = true;
  std::array<AxisMap, kAxes> axes;

  // Of one sample.
  int64_t Rows() const { return axes[0].rows * axes[1].rows * axes[2].rows; }
  int64_t Window() const {
    return axes[0].window * axes[1].window * axes[2].window;
  }
  int64_t InnerChannels() const { return groups * width; }
  int64_t InnerElements() const { return batch * Rows() * InnerChannels(); }
  int64_t OuterElements() const {
    return batch * groups * channels * axes[0].size * axes[1].size *
           axes[2].size;
  }
  // Whether each outer element lies at exactly one inner place.
  bool IsOneToOne() const {
    return std::ranges::all_of(axes, [](const AxisMap& axis) {
      return axis.step == axis.window && axis.spacing == 1 && axis.start <= 0 &&
             axis.start + axis.rows * axis.step >= axis.size;
    });
  }
};

// One spatial axis of the filter. Inner tap `t`, between place `a` of x's
// window and place `j` of y's, holds the outer tap `r` for which
//
//   r * dilation == t * (x's window) + a - j * y_step + origin
//
// and is zero if there is none.
struct TapMap {
  int64_t size = 1;
  int64_t stride = 0;  // The outer filter's. Negative if it is mirrored.
  int64_t taps = 1;    // The inner filter's.
  int64_t dilation = 1;
  int64_t y_step = 0;
  int64_t origin = 0;
};

// w. Its channels are numbered as in the maps of x and y.
struct FilterMap {
  int64_t merge = 1;
  // Of the outer filter: the offset of tap 0, and the channels' strides.
  int64_t first = 0;
  int64_t y_stride = 0;
  int64_t x_stride = 0;
  // The inner filter is transposed within each group, and mirrored.
  bool swap = false;
  std::array<TapMap, kAxes> axes;

  int64_t Taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
};

}  // namespace tunerd::rewrite
