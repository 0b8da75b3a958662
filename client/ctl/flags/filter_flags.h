// The flags that select entries of the cache.
#pragma once

#include "client/ctl/command.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd::ctl {

class FilterFlags {
 public:
  void Declare(const Flags& flags);

  bool empty() const;

  // A filter holds one pass at most, so this is one for each that is named.
  std::vector<v1::Filter> Filters() const;

 private:
  v1::Filter filter_;
  std::vector<v1::Pass> passes_;
};

}  // namespace tunerd::ctl
