// An inner x or y as a matrix: a row for each sample and position, a column for
// each channel. An element's outer offset is its row's plus its column's, so
// the divisions are paid once for each row and column, and not for each
// element.
#pragma once

#include "rewrite/kernels/portable.h"

namespace tunerd::rewrite {

// A column's places in the three windows are packed into fields of 10 bits,
// and a fourth field marks padding. The top bit of each field is spare. A row
// sets it in both of its bounds, and it survives a subtraction exactly if the
// place is within that bound. So all the bounds are checked at once.
inline constexpr int kFieldBits = 10;
inline constexpr uint32_t kPaddingPlace = 1U << 30;
inline constexpr uint32_t kSpareBits = 1U << 31 | 1U << 29 | 1U << 19 | 1U << 9;

struct alignas(8) Column {
  uint32_t offset;
  uint32_t places;
};

struct alignas(16) Row {
  int64_t offset;
  uint32_t lower;  // The spare bits, less the first places inside the tensor.
  uint32_t upper;  // The spare bits, plus the last such places.

  TUNERD_ANYWHERE bool Has(const Column& column) const {
    return ((lower + column.places) & (upper - column.places) & kSpareBits) ==
           kSpareBits;
  }
};

// The fields are those of TensorMap and AxisMap.
struct RowSpace {
  struct Axis {
    Divisor rows, spacing;
    int32_t start, step, size, window;
    int32_t stride;
  };

  // A row past the last has no elements.
  TUNERD_ANYWHERE Row At(uint32_t index) const {
    if (index >= count) return {0, 0, 0};
    Row row = {0, kSpareBits, kSpareBits};
    TUNERD_UNROLL
    for (int i = 2; i >= 0; --i) {
      if (i < first_axis) continue;
      const Axis& axis = axes[i];
      const int32_t at =
          static_cast<int32_t>(axis.rows.TakeDigit(index)) * axis.step +
          axis.start;
      row.offset += int64_t{at} * axis.stride;
      const uint32_t begin = Least(axis.spacing.Ceil(-at), axis.window);
      const uint32_t end =
          Least(axis.spacing.Ceil(axis.size - at), axis.window);
      row.lower -= begin << (kFieldBits * i);
      row.upper += (end - 1) << (kFieldBits * i);
    }
    row.offset += index * batch_stride;
    return row;
  }

  Axis axes[3];
  int32_t first_axis;  // Those before it have one row of one element.
  uint32_t count;
  int64_t batch_stride;
};

struct ColumnSpace {
  // The outer channel, or the place in one axis's window.
  struct Digit {
    Divisor size;
    int32_t stride;
    uint32_t place;  // What one step adds to Column::places.
  };

  // A column past the last counts as padding.
  TUNERD_ANYWHERE Column At(uint32_t index) const {
    uint32_t group = index;
    uint32_t rest = width.TakeDigit(group);
    if (index >= count || rest >= used) return {0, kPaddingPlace};
    Column column = {group * group_stride, 0};
    TUNERD_UNROLL
    for (const Digit& digit : digits) {
      const uint32_t value = digit.size.TakeDigit(rest);
      column.offset += value * digit.stride;
      column.places += value * digit.place;
    }
    return column;
  }

  Digit digits[4];  // Fastest first.
  Divisor width;
  uint32_t used;  // Of a group's `width` columns; the rest is padding.
  uint32_t count;
  int32_t group_stride;
};

}  // namespace tunerd::rewrite
