#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                                     \
  do {                                                                  \
    if (absl::Status status_macro = (expression); !status_macro.ok()) { \
      return status_macro;                                              \
    }                                                                   \
  } while (false)

// ASSIGN_OR_RETURN(const int n, Parse(text));
#define ASSIGN_OR_RETURN(target, ...) \
  TUNERD_ASSIGN(TUNERD_JOIN(status_or_, __LINE__), target, __VA_ARGS__)

#define TUNERD_ASSIGN(holder, target, ...)             \
  auto holder = (__VA_ARGS__);                         \
  if (!holder.ok()) return std::move(holder).status(); \
  target = *std::move(holder)
#define TUNERD_JOIN(a, b) TUNERD_JOIN_EXPANDED(a, b)
#define TUNERD_JOIN_EXPANDED(a, b) a##b

namespace tunerd {

// `status` with "<context>: " before its message. OK stays OK.
inline absl::Status Annotate(const absl::Status& status,
                             absl::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

}  // namespace tunerd
