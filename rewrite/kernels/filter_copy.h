// Copies between an outer filter and an inner one. Filters are small, so each
// thread simply finds the source of the elements that it writes.
#pragma once

#include "rewrite/kernels/portable.h"

namespace tunerd::rewrite {

// The inner channels of x or y, as in TensorMap.
struct FilterSide {
  struct Channel {
    uint32_t outer;  // Within the inner group.
    int32_t places[3];
  };

  TUNERD_ANYWHERE Channel Decode(uint32_t inner) const {
    Channel channel = {};
    if (channel_fastest) channel.outer = channels.TakeDigit(inner);
    TUNERD_UNROLL
    for (int i = 2; i >= 0; --i) {
      channel.places[i] = static_cast<int32_t>(windows[i].TakeDigit(inner));
    }
    if (!channel_fastest) channel.outer = inner;
    return channel;
  }

  Divisor width, channels, windows[3];
  Divisor group_channels;  // Of one outer group.
  uint32_t used;
  bool channel_fastest;
  int32_t outer_stride;
  // In the inner filter: for an inner channel, an outer one, and a place.
  int32_t stride, channel_stride, place_strides[3];
};

struct FilterParams {
  // As in TapMap.
  struct Axis {
    Divisor size, taps, dilation;
    int32_t y_step, origin;
    int32_t outer_stride, stride;
  };

  FilterSide x, y;
  Axis axes[3];
  int32_t outer_first;
  int32_t first, group_stride;  // In the inner filter.
  uint32_t threads;             // Those that have work.
  // For packing. The inner filter's output channels form a grid of places by
  // outer channels, which is rounded up to cover the padding.
  Divisor lanes, taps, lane_groups, runs, places;
  uint32_t run_channels, grid_channels;
  uint32_t place_step, channel_step;
  bool swap;
  // For unpacking.
  bool outer_channels_last;
  uint32_t y_places;
};

// A thread writes one tap and input channel of the inner filter, for a run of
// output channels that share their place. All but a stride of the index
// arithmetic is then paid once for the run.
template <typename Unit>
struct FilterPack {
  using Params = FilterParams;
  static constexpr int kPhases = 1;
  static constexpr uint32_t kMaxRunChannels = 8;

  template <int kPhase>
  TUNERD_ANYWHERE static void Run(const Params& p, const Thread& thread) {
    uint32_t group = thread.block * kMaxBlockThreads + thread.index;
    if (group >= p.threads) return;
    const FilterSide& in = p.swap ? p.y : p.x;
    const FilterSide& out = p.swap ? p.x : p.y;
    // A warp's input channels lie next to each other in the inner filter, and a
    // block's taps do in an outer one that is channels first.
    uint32_t input = p.lanes.TakeDigit(group);
    const uint32_t tap = p.taps.TakeDigit(group);
    input += p.lane_groups.TakeDigit(group) * p.lanes.value();
    const uint32_t first = p.runs.TakeDigit(group) * p.run_channels;
    const uint32_t output =
        p.places.TakeDigit(group) * p.place_step + first * p.channel_step;

    const FilterSide::Channel x = p.x.Decode(p.swap ? output : input);
    const FilterSide::Channel y = p.y.Decode(p.swap ? input : output);
    // Of the outer groups that were merged, only the input's own is not zero.
    const uint32_t merged = in.group_channels.Floor(p.swap ? y.outer : x.outer);
    const uint32_t first_in_group = first - merged * out.group_channels.value();
    uint32_t from =
        p.outer_first +
        (x.outer - merged * p.x.group_channels.value()) * p.x.outer_stride +
        (group * p.y.channels.value() + y.outer) * p.y.outer_stride;
    const bool exists = AddTap(p, x, y, tap, from) && input < in.used;
    const uint32_t to = p.first + group * p.group_stride + input * in.stride +
                        output * out.stride + tap * p.axes[2].stride;
    const uint32_t count = Least(p.run_channels, p.grid_channels - first);

    const auto* outer = static_cast<const Unit*>(thread.outer);
    Unit held[kMaxRunChannels] = {};
    TUNERD_UNROLL
    for (uint32_t i = 0; i < kMaxRunChannels; ++i) {
      if (exists && i < count && output + i * p.channel_step < out.used &&
          first_in_group + i < out.group_channels.value()) {
        held[i] = outer[from + i * out.outer_stride];
      }
    }
    TUNERD_UNROLL
    for (uint32_t i = 0; i < kMaxRunChannels; ++i) {
      if (i < count && output + i * p.channel_step < out.width.value()) {
        static_cast<Unit*>(thread.inner)[to + i * out.channel_stride] = held[i];
      }
    }
  }

 private:
  // Moves `from` to the outer tap that the inner one holds between these
  // channels. False if there is none.
  TUNERD_ANYWHERE static bool AddTap(const Params& p,
                                     const FilterSide::Channel& x,
                                     const FilterSide::Channel& y, uint32_t tap,
                                     uint32_t& from) {
    bool exists = true;
    TUNERD_UNROLL
    for (int i = 2; i >= 0; --i) {
      const Params::Axis& axis = p.axes[i];
      const int32_t distance = static_cast<int32_t>(axis.taps.TakeDigit(tap) *
                                                    p.x.windows[i].value()) +
                               x.places[i] - y.places[i] * axis.y_step +
                               axis.origin;
      uint32_t outer_tap = distance;
      const bool on_a_tap = axis.dilation.TakeDigit(outer_tap) == 0;
      exists &= distance >= 0 && on_a_tap && outer_tap < axis.size.value();
      from += outer_tap * axis.outer_stride;
    }
    return exists;
  }
};

// A thread writes one element of the outer filter's gradient: the sum, in f32
// and in a fixed order, over the places of y's window.
template <typename Element>
struct FilterUnpack {
  using Params = FilterParams;
  static constexpr int kPhases = 1;

  template <int kPhase>
  TUNERD_ANYWHERE static void Run(const Params& p, const Thread& thread) {
    uint32_t rest = thread.block * kMaxBlockThreads + thread.index;
    if (rest >= p.threads) return;
    uint32_t x_channel = 0;
    if (p.outer_channels_last) x_channel = p.x.group_channels.TakeDigit(rest);
    uint32_t to = p.outer_first;
    int32_t distances[3];
    TUNERD_UNROLL
    for (int i = 2; i >= 0; --i) {
      const Params::Axis& axis = p.axes[i];
      const uint32_t tap = axis.size.TakeDigit(rest);
      to += tap * axis.outer_stride;
      distances[i] =
          static_cast<int32_t>(tap * axis.dilation.value()) - axis.origin;
    }
    if (!p.outer_channels_last) x_channel = p.x.group_channels.TakeDigit(rest);
    to += rest * p.y.outer_stride + x_channel * p.x.outer_stride;
    const uint32_t y_channel = p.y.channels.TakeDigit(rest);
    x_channel +=
        p.y.group_channels.Floor(y_channel) * p.x.group_channels.value();
    const uint32_t from = p.first + rest * p.group_stride +
                          x_channel * p.x.channel_stride +
                          y_channel * p.y.channel_stride;

    const auto* inner = static_cast<const Element*>(thread.inner);
    float sum = 0;
    for (uint32_t done = 0; done < p.y_places; done += kBatch) {
      Element held[kBatch] = {};
      TUNERD_UNROLL
      for (uint32_t j = 0; j < kBatch; ++j) {
        uint32_t place = done + j;
        if (place >= p.y_places) break;
        uint32_t at = from;
        bool exists = true;
        TUNERD_UNROLL
        for (int i = 2; i >= 0; --i) {
          exists &=
              AddAxis(p, i, distances[i], p.y.windows[i].TakeDigit(place), at);
        }
        if (exists) held[j] = inner[at];
      }
      TUNERD_UNROLL
      for (const Element& term : held) sum += static_cast<float>(term);
    }
    static_cast<Element*>(thread.outer)[to] = static_cast<Element>(sum);
  }

 private:
  static constexpr uint32_t kBatch = 4;  // Places whose loads overlap.

  // Moves `at` to the inner tap and the place of x that go with `y_place`.
  // False if there are none.
  TUNERD_ANYWHERE static bool AddAxis(const Params& p, int i, int32_t distance,
                                      uint32_t y_place, uint32_t& at) {
    const Params::Axis& axis = p.axes[i];
    distance += static_cast<int32_t>(y_place) * axis.y_step;
    uint32_t tap = distance;
    const uint32_t x_place = p.x.windows[i].TakeDigit(tap);
    at += tap * axis.stride + x_place * p.x.place_strides[i] +
          y_place * p.y.place_strides[i];
    return distance >= 0 && tap < axis.taps.value();
  }
};

}  // namespace tunerd::rewrite
