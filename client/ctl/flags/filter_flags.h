// The flags that select entries of the cache.
#pragma once

#include "client/ctl/flags/flags.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd::ctl {

class FilterFlags {
 public:
  void Declare(const Flags& flags);

  bool empty() const;

  // Returns one filter for each pass that was named, since a filter holds only
  // one.
  std::vector<v1::Filter> Filters() const;

 private:
  v1::Filter filter_;
  std::vector<v1::Pass> passes_;
};

}  // namespace tunerd::ctl
