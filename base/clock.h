#pragma once

#include "absl/time/time.h"

namespace tunerd {

// A source of time that tests can replace. Thread-safe.
class Clock {
 public:
  // The calendar's time: for what is stored or shared between processes.
  static const Clock& Wall();
  // Never jumps: for deadlines. Only differences of its times have meaning.
  static const Clock& Steady();

  virtual ~Clock() = default;
  virtual absl::Time Now() const = 0;
};

}  // namespace tunerd
