#include "conv/savings.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/time/civil_time.h"
#include "base/status.h"

namespace tunerd {

void FirstLayers::Add(const v1::Saving& layer) {
  if (!layer.label().empty() && kept_.size() < most_) {
    *kept_.Add() = layer;
    return;
  }
  others_.set_served_seconds(others_.served_seconds() + layer.served_seconds());
  others_.set_heuristic_seconds(others_.heuristic_seconds() +
                                layer.heuristic_seconds());
}

google::protobuf::RepeatedPtrField<v1::Saving> FirstLayers::Rows() const {
  google::protobuf::RepeatedPtrField<v1::Saving> rows = kept_;
  if (others_.heuristic_seconds() > 0) *rows.Add() = others_;
  return rows;
}

std::string DayOf(absl::Time time) {
  return absl::FormatCivilTime(absl::ToCivilDay(time, absl::UTCTimeZone()));
}

absl::Status CheckSavingsCount(int layers) {
  if (layers <= kMaxSavingsInRequest) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("layers: one request may hold ", kMaxSavingsInRequest));
}

absl::Status CheckSavings(const v1::AddSavingsRequest& request) {
  RETURN_IF_ERROR(CheckSavingsCount(request.layers_size()));
  for (const v1::Saving& layer : request.layers()) {
    if (layer.label().size() > kMaxSavingLabelBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("label: may have ", kMaxSavingLabelBytes, " bytes"));
    }
    const double served = layer.served_seconds();
    const double heuristic = layer.heuristic_seconds();
    if (!std::isfinite(served) || served < 0) {
      return absl::InvalidArgumentError("served_seconds: must be 0 or more");
    }
    if (!std::isfinite(heuristic) || heuristic < served ||
        heuristic > kMaxClaimedGain * served) {
      return absl::InvalidArgumentError(
          absl::StrCat("heuristic_seconds: must be from 1 to ", kMaxClaimedGain,
                       " times served_seconds"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSavings(const v1::ListSavingsRequest& request) {
  const std::string& text = request.first_day();
  absl::CivilDay day;
  if (text.empty() || (absl::ParseCivilTime(text, &day) &&
                       absl::FormatCivilTime(day) == text)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("first_day: must be like 2026-01-31");
}

}  // namespace tunerd
