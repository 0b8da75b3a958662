// The sizes of one layer that a shared tier holds. A tier finds entries by
// their exact key alone, so it keeps such a list for each layer.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd::remote {

// Only a hint: what it names is fetched and checked like any other entry.
class SizeList {
 public:
  // Beyond this many, the sizes that were listed first are dropped.
  static constexpr size_t kMaxSizes = 256;

  // Leaves out every line that is not about the layer of `key`.
  static SizeList Parse(absl::string_view bytes, const v1::Key& key);
  absl::StatusOr<std::string> Format() const;

  // Returns whether the list changed.
  bool Add(const v1::Entry& entry);

  // The listed sizes that may answer for `key`, nearest first.
  std::vector<v1::Key> Near(const v1::Key& key) const;

  // Sizes whose entries together hold every failure of the layer.
  std::vector<v1::Key> WithFailures() const;

 private:
  // Entries with only their keys and failures, oldest first.
  std::vector<v1::Entry> lines_;
};

}  // namespace tunerd::remote
