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
  // For packing.
  Divisor tap_runs;
  uint32_t run_taps, taps;
  bool swap;
  // For unpacking.
  bool outer_channels_last;
};

// A thread writes a run of taps for one pair of inner channels.
template <typename Unit>
struct FilterPack {
  using Params = FilterParams;
  static constexpr int kPhases = 1;
  static constexpr uint32_t kMaxRunTaps = 4;

  template <int kPhase>
  TUNERD_ANYWHERE static void Run(const Params& p, const Thread& thread) {
    uint32_t group = thread.block * kMaxBlockThreads + thread.index;
    if (group >= p.threads) return;
    // The inner filter's input channels lie next to each other.
    const uint32_t input = (p.swap ? p.y : p.x).width.TakeDigit(group);
    const uint32_t first_tap = p.tap_runs.TakeDigit(group) * p.run_taps;
    const uint32_t output = (p.swap ? p.x : p.y).width.TakeDigit(group);
    const uint32_t inner_x = p.swap ? output : input;
    const uint32_t inner_y = p.swap ? input : output;

    const FilterSide::Channel x = p.x.Decode(inner_x);
    const FilterSide::Channel y = p.y.Decode(inner_y);
    uint32_t x_group = x.outer;
    const uint32_t x_channel = p.x.group_channels.TakeDigit(x_group);
    const bool connected = inner_x < p.x.used && inner_y < p.y.used &&
                           x_group == p.y.group_channels.Floor(y.outer);
    const uint32_t from =
        p.outer_first + x_channel * p.x.outer_stride +
        (group * p.y.channels.value() + y.outer) * p.y.outer_stride;
    const uint32_t to = p.first + group * p.group_stride +
                        inner_x * p.x.stride + inner_y * p.y.stride;
    const uint32_t count = Least(p.run_taps, p.taps - first_tap);

    Unit held[kMaxRunTaps] = {};
    TUNERD_UNROLL
    for (uint32_t i = 0; i < kMaxRunTaps; ++i) {
      if (connected && i < count) {
        held[i] = Read(p, static_cast<const Unit*>(thread.outer), from, x, y,
                       first_tap + i);
      }
    }
    TUNERD_UNROLL
    for (uint32_t i = 0; i < kMaxRunTaps; ++i) {
      if (i >= count) continue;
      static_cast<Unit*>(
          thread.inner)[to + (first_tap + i) * p.axes[2].stride] = held[i];
    }
  }

 private:
  TUNERD_ANYWHERE static Unit Read(const Params& p, const Unit* outer,
                                   uint32_t from, const FilterSide::Channel& x,
                                   const FilterSide::Channel& y, uint32_t tap) {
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
    return exists ? outer[from] : 0;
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
    for (uint32_t a = 0; a < p.y.windows[0].value(); ++a) {
      uint32_t plane = from;
      if (!AddAxis(p, 0, distances[0], a, plane)) continue;
      for (uint32_t b = 0; b < p.y.windows[1].value(); ++b) {
        uint32_t line = plane;
        if (!AddAxis(p, 1, distances[1], b, line)) continue;
        TUNERD_UNROLL_8
        for (uint32_t c = 0; c < p.y.windows[2].value(); ++c) {
          uint32_t at = line;
          const bool exists = AddAxis(p, 2, distances[2], c, at);
          sum += static_cast<float>(exists ? inner[at] : Element{});
        }
      }
    }
    static_cast<Element*>(thread.outer)[to] = static_cast<Element>(sum);
  }

 private:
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
