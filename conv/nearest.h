// Which entry may answer for a size that was never tuned. docs/sizes.md gives
// the reasons for these rules.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// An answer carries to sizes up to this SizeDistance away.
inline constexpr double kMaxSizeRatio = 2;

// A lookup considers this many sizes on either side of the wanted one, in the
// order of their positions and then their axes. That bounds its time.
inline constexpr int kMaxNeighbours = 32;

// The key without its batch and spatial sizes. Empty if a tensor has gaps,
// since its strides then do not follow from its size. Caches and shared tiers
// store hashes of this text: it must never change.
std::optional<std::string> LayerKey(const v1::Key& key);

// What LayerKey leaves out.
struct InputSize {
  // Of a canonical problem.
  static InputSize Of(const v1::Problem& problem);

  // The product of the axes.
  int64_t Positions() const;

  // The batch, depth, height and width of x. A 2D problem has a depth of 1.
  std::array<int64_t, 4> axes{};
  // A bit for each of these that reaches 2^31: the elements of x, its bytes,
  // and the same of y. Kernels that index with 32 bits fail past there.
  int overflows = 0;

  bool operator==(const InputSize&) const = default;
};

// The largest ratio between two sizes of a layer, on any axis or in all their
// positions. It is 1 for equal sizes, and infinite if they overflow
// differently.
double SizeDistance(const InputSize& a, const InputSize& b);

// Finds the nearest of the sizes that it is shown, in any order. Of two that
// are equally near, the larger wins.
class NearestSearch {
 public:
  explicit NearestSearch(const InputSize& wanted) : wanted_(wanted) {}

  // Whether `size` is within kMaxSizeRatio, and the nearest so far.
  bool Consider(const InputSize& size);

  // Whether a size of so many positions could still be the nearest. A scan
  // that moves away from the wanted size may stop when this is false.
  bool InReach(int64_t positions) const;

 private:
  const InputSize wanted_;
  InputSize nearest_;
  double distance_ = kMaxSizeRatio;
};

// Names of the engines, algorithms and recipes that failed in a sweep. Caches
// store them: they must never change.
using FailedKernels = std::set<std::string>;
FailedKernels FailuresOf(const v1::Entry& entry);

// Removes the kernels that do not carry over to other sizes: those that are
// among the `failed` of the layer, and those that would have to be compiled.
// rewrite/carry_over.h has one more rule for rewrites.
void DropWhatDoesNotCarry(const FailedKernels& failed, v1::Entry& entry);

// For entries in memory, what Cache::FindOrNearest is for a cache.
class SizeIndex {
 public:
  // Keeps a copy. Each key may be added once.
  void Add(const v1::Entry& entry);

  // The entry of the nearest size that has a ranking, after
  // DropWhatDoesNotCarry.
  std::optional<v1::Entry> FindNearest(const v1::Key& key) const;

 private:
  // InputSize's overflows, positions and axes.
  using Place = std::tuple<int, int64_t, std::array<int64_t, 4>>;

  struct Layer {
    std::map<Place, v1::Entry> sizes;
    FailedKernels failed;
  };

  absl::flat_hash_map<std::string, Layer> layers_;
};

}  // namespace tunerd
