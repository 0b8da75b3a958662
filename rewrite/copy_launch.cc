#include "rewrite/copy_launch.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/integers.h"
#include "conv/problem.h"

namespace tunerd::rewrite {
namespace {

// 128 bytes of each inner row: one line of the cache.
constexpr int64_t kMaxTileVectors = 8;
constexpr int64_t kMaxPlanarColumns = 32;
constexpr int64_t kWarp = 32;

// Lower has checked that these fit.
int32_t Int(int64_t value) { return static_cast<int32_t>(value); }
uint32_t Unsigned(int64_t value) { return static_cast<uint32_t>(value); }

uint32_t BlocksFor(int64_t threads) {
  return Unsigned(CeilDiv(threads, kMaxBlockThreads));
}

CopyKernel OfSize(CopyKernel for_two_bytes, int bytes) {
  return static_cast<CopyKernel>(static_cast<int>(for_two_bytes) +
                                 std::countr_zero(Unsigned(bytes)) - 1);
}

CopyKernel OfType(CopyKernel for_f16, v1::DataType dtype) {
  return static_cast<CopyKernel>(static_cast<int>(for_f16) + dtype -
                                 v1::DATA_TYPE_F16);
}

// Cuts `total` into the fewest equal parts of at most `most`, and returns their
// size.
int64_t EvenPart(int64_t total, int64_t most) {
  return CeilDiv(total, CeilDiv(total, most));
}

int FirstAxis(const TensorMap& map) {
  const auto is_trivial = [](const AxisMap& axis) {
    return axis.size == 1 && axis.rows == 1 && axis.window == 1 &&
           axis.start == 0;
  };
  return Int(std::ranges::find_if_not(map.axes, is_trivial) - map.axes.begin());
}

RowSpace RowsOf(const TensorMap& map) {
  RowSpace space = {.first_axis = FirstAxis(map),
                    .count = Unsigned(map.batch * map.Rows()),
                    .batch_stride = map.batch_stride};
  for (int i = 0; i < kAxes; ++i) {
    const AxisMap& axis = map.axes[i];
    space.axes[i] = {Divisor(axis.rows), Divisor(axis.spacing),
                     Int(axis.start),    Int(axis.step),
                     Int(axis.size),     Int(axis.window),
                     Int(axis.stride)};
  }
  return space;
}

ColumnSpace ColumnsOf(const TensorMap& map) {
  ColumnSpace space = {.width = Divisor(map.width),
                       .used = Unsigned(map.channels * map.Window()),
                       .count = Unsigned(map.InnerChannels()),
                       .group_stride = Int(map.channels * map.channel_stride)};
  space.digits[map.channel_fastest ? 0 : kAxes] = {Divisor(map.channels),
                                                   Int(map.channel_stride), 0};
  for (int i = 0; i < kAxes; ++i) {
    const AxisMap& axis = map.axes[i];
    space.digits[kAxes - i - (map.channel_fastest ? 0 : 1)] = {
        Divisor(axis.window), Int(axis.spacing * axis.stride),
        1U << (kFieldBits * i)};
  }
  return space;
}

// Where whole pixels lie side by side in a window, treats them as one longer
// axis of one channel. Four pixels of three channels can then move as pairs.
void JoinChannelsToLastAxis(TensorMap& map) {
  AxisMap& last = map.axes.back();
  if (!map.channel_fastest || map.groups > 1 || last.stride != map.channels ||
      last.spacing != 1 || last.window * map.channels > kMaxWindow ||
      (last.size + last.rows * last.step - last.start) * map.channels >
          INT32_MAX / 2) {
    return;
  }
  for (int64_t* length : {&last.size, &last.start, &last.step, &last.window}) {
    *length *= map.channels;
  }
  last.stride = 1;
  map.channels = 1;
  map.channel_fastest = false;
}

// Restates `map` in units of twice the size, if neighbouring inner channels are
// always neighbours in the outer tensor too, and aligned there.
bool DoubleUnit(TensorMap& map) {
  TensorMap half = map;
  bool even = true;
  const auto halve = [&even](int64_t& value) {
    even &= value % 2 == 0;
    value /= 2;
  };
  halve(half.width);
  if (map.batch > 1) halve(half.batch_stride);
  for (AxisMap& axis : {std::ref(half.axes[0]), std::ref(half.axes[1])}) {
    if (axis.size > 1) halve(axis.stride);
  }
  AxisMap& last = half.axes.back();
  if (map.channel_fastest) {
    halve(half.channels);
    if (last.size > 1) halve(last.stride);
  } else {
    even &= last.stride == 1 && last.spacing == 1;
    if (map.groups * map.channels > 1) halve(half.channel_stride);
    for (int64_t* length :
         {&last.size, &last.start, &last.step, &last.window}) {
      halve(*length);
    }
  }
  if (even) map = half;
  return even;
}

CopyLaunch TiledLaunch(TensorMap map, int unit, int alignment, bool pack) {
  JoinChannelsToLastAxis(map);
  while (unit < alignment && DoubleUnit(map)) unit *= 2;
  const int64_t row_vectors = map.InnerChannels() * unit / Int(sizeof(Vector));
  const int64_t vectors = EvenPart(row_vectors, kMaxTileVectors);
  const AxisMap& last = map.axes.back();
  const int64_t run = map.channel_fastest               ? map.channels
                      : last.stride * last.spacing == 1 ? last.window
                                                        : 1;
  const TiledParams params = {
      .rows = RowsOf(map),
      .columns = ColumnsOf(map),
      .vectors = Divisor(vectors),
      .pass_rows = Divisor(kMaxBlockThreads / vectors / kWarp * kWarp),
      .column_tiles = Divisor(CeilDiv(row_vectors, vectors)),
      .row_vectors = Unsigned(row_vectors),
      .outer_runs_along_rows =
          std::min(run, last.step * last.stride) * unit > Int(sizeof(Vector))};
  const int64_t row_tiles = CeilDiv(params.rows.count, params.TileRows());
  const size_t shared_bytes =
      params.TileRows() * (params.Pitch() * sizeof(Vector) + sizeof(Row)) +
      vectors * sizeof(Vector) / unit * sizeof(Column);
  return {
      OfSize(pack ? CopyKernel::kPackTiles2 : CopyKernel::kUnpackTiles2, unit),
      Unsigned(row_tiles * params.column_tiles.value()), params.Threads(),
      static_cast<uint32_t>(shared_bytes), params};
}

CopyLaunch PlanarLaunch(const TensorMap& map, int unit) {
  const int64_t columns = EvenPart(map.InnerChannels(), kMaxPlanarColumns);
  const PlanarParams params = {RowsOf(map), ColumnsOf(map), Divisor(map.Rows()),
                               Divisor(CeilDiv(map.InnerChannels(), columns)),
                               Unsigned(columns)};
  const bool pairs = unit == 2 && map.Rows() % 2 == 0;
  return {pairs ? CopyKernel::kPackPlanePairs2
                : OfSize(CopyKernel::kPackPlanes2, unit),
          BlocksFor(params.rows.count / (pairs ? 2 : 1)) *
              params.column_tiles.value(),
          kMaxBlockThreads, Unsigned(columns * Int(sizeof(Column))), params};
}

// What one step of the outer channel, and of each place, adds to the number of
// an inner channel.
struct ChannelSteps {
  explicit ChannelSteps(const TensorMap& map)
      : channel(map.channel_fastest ? 1 : map.Window()) {
    int64_t step = map.channel_fastest ? map.channels : 1;
    for (int i = kAxes - 1; i >= 0; --i) {
      places[i] = step;
      step *= map.axes[i].window;
    }
  }

  int64_t channel;
  std::array<int64_t, kAxes> places{};
};

CopyLaunch SummingLaunch(const TensorMap& map, v1::DataType dtype) {
  const ChannelSteps steps(map);
  const int64_t column_stride = map.inner_channels_last ? 1 : map.Rows();
  const int64_t planes = map.batch * map.groups * map.channels;
  const int64_t positions = map.OuterElements() / planes;
  SummingParams params = {.first_axis = FirstAxis(map),
                          .positions = Unsigned(positions),
                          .channel_blocks = Divisor(BlocksFor(positions)),
                          .channels = Divisor(map.channels),
                          .groups = Divisor(map.groups),
                          .outer_channel_stride = Int(map.channel_stride),
                          .outer_batch_stride = map.batch_stride,
                          .channel_stride = steps.channel * column_stride,
                          .group_stride = map.width * column_stride,
                          .batch_stride = map.Rows() * map.InnerChannels()};
  int64_t row_stride = map.inner_channels_last ? map.InnerChannels() : 1;
  for (int i = kAxes - 1; i >= 0; --i) {
    const AxisMap& axis = map.axes[i];
    params.axes[i] = {Divisor(axis.size),
                      Divisor(axis.step),
                      Divisor(axis.spacing),
                      Int(axis.start),
                      Int(axis.rows),
                      Int(axis.window),
                      Int(axis.stride),
                      row_stride,
                      steps.places[i] * column_stride};
    row_stride *= axis.rows;
  }
  return {OfType(CopyKernel::kSumF16, dtype),
          Unsigned(planes * BlocksFor(positions)), kMaxBlockThreads, 0, params};
}

FilterSide SideOf(const TensorMap& map, int64_t merge, int64_t outer_stride,
                  int64_t stride) {
  const ChannelSteps steps(map);
  FilterSide side = {.width = Divisor(map.width),
                     .channels = Divisor(map.channels),
                     .group_channels = Divisor(map.channels / merge),
                     .used = Unsigned(map.channels * map.Window()),
                     .channel_fastest = map.channel_fastest,
                     .outer_stride = Int(outer_stride),
                     .stride = Int(stride),
                     .channel_stride = Int(steps.channel * stride)};
  for (int i = 0; i < kAxes; ++i) {
    side.windows[i] = Divisor(map.axes[i].window);
    side.place_strides[i] = Int(steps.places[i] * stride);
  }
  return side;
}

// Divides the inner filter among threads.
void SharePacking(const Lowering& lowering, FilterParams& params) {
  // A small filter is done soonest with one element for each thread.
  constexpr int64_t kEnoughThreads = 32 << 10;
  const TensorMap& in = lowering.w.swap ? lowering.y : lowering.x;
  const TensorMap& out = lowering.w.swap ? lowering.x : lowering.y;
  const int64_t channels =
      out.channel_fastest ? out.channels : CeilDiv(out.width, out.Window());
  const int64_t places =
      out.channel_fastest ? CeilDiv(out.width, out.channels) : out.Window();
  const int64_t run = EvenPart(
      channels, std::clamp<int64_t>(lowering.InnerElements(kW) / kEnoughThreads,
                                    1, FilterPack<uint16_t>::kMaxRunChannels));
  const int64_t lanes = in.width % kWarp == 0 ? kWarp : in.width;
  params.lanes = Divisor(lanes);
  params.taps = Divisor(lowering.w.Taps());
  params.lane_groups = Divisor(in.width / lanes);
  params.runs = Divisor(CeilDiv(channels, run));
  params.places = Divisor(places);
  params.run_channels = Unsigned(run);
  params.grid_channels = Unsigned(channels);
  params.place_step = Unsigned(out.channel_fastest ? out.channels : 1);
  params.channel_step = Unsigned(ChannelSteps(out).channel);
  params.threads = Unsigned(in.InnerChannels() * lowering.w.Taps() *
                            CeilDiv(channels, run) * places);
}

CopyLaunch FilterLaunch(const v1::Problem& problem, const Lowering& lowering) {
  const auto& [x, y, w, axes, is_view] = lowering;
  const int64_t inputs = (w.swap ? y : x).width;
  const int64_t input_stride = x.inner_channels_last ? 1 : w.Taps();
  const int64_t output_stride = inputs * w.Taps();
  int64_t tap_stride = (x.inner_channels_last ? inputs : 1) * (w.swap ? -1 : 1);
  FilterParams params = {.x = SideOf(x, w.merge, w.x_stride,
                                     w.swap ? output_stride : input_stride),
                         .y = SideOf(y, w.merge, w.y_stride,
                                     w.swap ? input_stride : output_stride),
                         .outer_first = Int(w.first),
                         .first = Int(w.swap ? (1 - w.Taps()) * tap_stride : 0),
                         .group_stride = Int(x.width * y.width * w.Taps()),
                         .swap = w.swap,
                         .outer_channels_last = w.x_stride == 1,
                         .y_places = Unsigned(y.Window())};
  for (int i = kAxes - 1; i >= 0; --i) {
    const TapMap& axis = w.axes[i];
    params.axes[i] = {Divisor(axis.size),     Divisor(axis.taps),
                      Divisor(axis.dilation), Int(axis.y_step),
                      Int(axis.origin),       Int(axis.stride),
                      Int(tap_stride)};
    tap_stride *= axis.taps;
  }
  const bool unpack = problem.pass() == v1::PASS_WGRAD;
  params.threads = Unsigned(Elements(problem.w()));
  if (!unpack) SharePacking(lowering, params);
  return {unpack
              ? OfType(CopyKernel::kUnpackFilterF16, problem.dtype())
              : OfSize(CopyKernel::kPackFilter2, ElementBytes(problem.dtype())),
          BlocksFor(params.threads), kMaxBlockThreads, 0, params};
}

}  // namespace

CopyLaunch PlanCopy(const v1::Problem& problem, const Lowering& lowering,
                    Role role) {
  if (role == kW) return FilterLaunch(problem, lowering);
  const TensorMap& map = role == kX ? lowering.x : lowering.y;
  const bool pack = role != OutputRole(problem.pass());
  const int unit = ElementBytes(problem.dtype());
  if (map.inner_channels_last && (pack || map.IsOneToOne())) {
    return TiledLaunch(map, unit, TensorOf(problem, role).alignment(), pack);
  }
  return pack ? PlanarLaunch(map, unit) : SummingLaunch(map, problem.dtype());
}

int64_t CopyTraffic(const v1::Problem& problem, const Lowering& lowering,
                    Role role) {
  return (Elements(TensorOf(problem, role)) + lowering.InnerElements(role)) *
         ElementBytes(problem.dtype());
}

}  // namespace tunerd::rewrite
