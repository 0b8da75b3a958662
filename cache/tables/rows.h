// The types that Cache's interface shares with the tables below it.
#pragma once

#include <cstdint>
#include <vector>

#include "tunerd/v1/entry.pb.h"

namespace tunerd {

struct EntryPage {
  std::vector<v1::Entry> entries;
  int64_t next = 0;  // The cursor of the next page; 0 after the last.
};

// Hits to add to an entry's count.
struct EntryUsage {
  v1::Key key;
  uint64_t hits = 0;
};

}  // namespace tunerd
