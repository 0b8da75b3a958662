// Matchers for a v1::Decision.
#pragma once

#include <string>

#include "tests/support/support.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

MATCHER_P2(Picks, outcome, engine, "") {
  *result_listener << arg.ShortDebugString();
  return arg.outcome() == outcome && arg.pick().choice().has_engine() &&
         arg.pick().choice().engine().index() == engine;
}

MATCHER_P2(Misses, reason, text, "") {
  *result_listener << arg.ShortDebugString();
  return arg.outcome() == v1::OUTCOME_MISS && arg.miss_reason() == reason &&
         !arg.has_pick() && arg.message().find(text) != std::string::npos;
}

MATCHER_P2(Errs, code, text, "") {
  *result_listener << arg.ShortDebugString();
  return arg.outcome() == v1::OUTCOME_ERROR &&
         arg.error_code() == static_cast<int>(code) &&
         arg.message().find(text) != std::string::npos;
}

}  // namespace tunerd
