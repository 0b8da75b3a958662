// Gives each element of an outer x or y the sum of the inner elements that
// stand for it, as col2im does. The sum is in f32 and in a fixed order, so it
// repeats bit for bit.
#pragma once

#include "rewrite/kernels/portable.h"

namespace tunerd::rewrite {

struct SummingParams {
  // As in AxisMap. At least one of `step` and `spacing` is 1.
  struct Axis {
    Divisor size, step, spacing;
    int32_t start, rows, window;
    int32_t outer_stride;
    int64_t row_stride, place_stride;  // In the inner tensor.
  };

  Axis axes[3];
  int32_t first_axis;  // Those before it have one row of one element.
  uint32_t positions;  // Of one outer channel.
  Divisor channel_blocks;
  Divisor channels, groups;
  int32_t outer_channel_stride;
  int64_t outer_batch_stride;
  int64_t channel_stride, group_stride, batch_stride;  // The inner tensor's.
};

template <typename Element>
struct SummingUnpack {
  using Params = SummingParams;
  static constexpr int kPhases = 1;

  template <int kPhase>
  TUNERD_ANYWHERE static void Run(const Params& p, const Thread& thread) {
    uint32_t sample = thread.block;
    uint32_t position =
        p.channel_blocks.TakeDigit(sample) * kMaxBlockThreads + thread.index;
    if (position >= p.positions) return;
    const uint32_t channel = p.channels.TakeDigit(sample);
    const uint32_t group = p.groups.TakeDigit(sample);
    int64_t outer =
        sample * p.outer_batch_stride +
        int64_t{group * p.channels.value() + channel} * p.outer_channel_stride;
    int64_t inner = sample * p.batch_stride + group * p.group_stride +
                    channel * p.channel_stride;

    // From one term to the next, the place moves on by `step`, and the row back
    // by `spacing`.
    int32_t terms[3] = {1, 1, 1};
    int64_t to_next[3] = {};
    TUNERD_UNROLL
    for (int i = 2; i >= 0; --i) {
      if (i < p.first_axis) continue;
      const Params::Axis& axis = p.axes[i];
      const auto at = static_cast<int32_t>(axis.size.TakeDigit(position));
      outer += int64_t{at} * axis.outer_stride;
      uint32_t row = at < axis.start ? 0 : at - axis.start;
      const auto place = static_cast<int32_t>(axis.step.TakeDigit(row));
      const uint32_t begin =
          axis.spacing.Ceil(static_cast<int32_t>(row) - axis.rows + 1);
      const uint32_t end = Least(axis.step.Ceil(axis.window - place),
                                 axis.spacing.Floor(row) + 1);
      terms[i] = at < axis.start || end < begin
                     ? 0
                     : static_cast<int32_t>(end - begin);
      to_next[i] = axis.step.value() * axis.place_stride -
                   axis.spacing.value() * axis.row_stride;
      inner += row * axis.row_stride + place * axis.place_stride +
               begin * to_next[i];
    }

    static_cast<Element*>(thread.outer)[outer] = static_cast<Element>(
        Sum(static_cast<const Element*>(thread.inner) + inner, terms, to_next));
  }

 private:
  // The terms are taken in batches that run on from one line to the next, since
  // a line alone has too few loads to keep the memory busy.
  TUNERD_ANYWHERE static float Sum(const Element* from, const int32_t* terms,
                                   const int64_t* to_next) {
    constexpr int kBatch = 8;
    const int64_t to_line = to_next[1] - terms[2] * to_next[2];
    const int64_t to_plane = to_next[0] - terms[1] * to_next[1];
    int64_t at = 0;
    int32_t in_line = terms[2];
    int32_t in_plane = terms[1];
    float sum = 0;
    for (int32_t left = terms[0] * terms[1] * terms[2]; left > 0;
         left -= kBatch) {
      Element held[kBatch] = {};
      TUNERD_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        if (i >= left) break;
        held[i] = from[at];
        at += to_next[2];
        if (--in_line > 0) continue;
        in_line = terms[2];
        at += to_line;
        if (--in_plane > 0) continue;
        in_plane = terms[1];
        at += to_plane;
      }
      TUNERD_UNROLL
      for (const Element& term : held) sum += static_cast<float>(term);
    }
    return sum;
  }
};

}  // namespace tunerd::rewrite
