#include "base/units.h"

#include <limits>
#include <optional>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace tunerd {
namespace {

using Unit = std::pair<absl::string_view, uint64_t>;

// A decimal number times its unit, rounded down. Doubles would lose bytes.
std::optional<uint64_t> ParseQuantity(absl::string_view text,
                                      std::initializer_list<Unit> units) {
  text = absl::StripAsciiWhitespace(text);
  const absl::string_view number =
      text.substr(0, text.find_first_not_of("0123456789."));
  const std::string suffix = absl::AsciiStrToLower(
      absl::StripAsciiWhitespace(text.substr(number.size())));
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(number, absl::MaxSplits('.', 1));
  const auto [whole, fraction] = parts;
  uint64_t digits = 0;
  if (fraction.size() > std::numeric_limits<uint64_t>::digits10 ||
      !absl::SimpleAtoi(absl::StrCat(whole, fraction), &digits)) {
    return std::nullopt;
  }
  for (const auto& [name, size] : units) {
    if (name != suffix) continue;
    absl::uint128 value = absl::uint128(digits) * size;
    for (size_t i = 0; i < fraction.size(); ++i) value /= 10;
    if (absl::Uint128High64(value) == 0) return absl::Uint128Low64(value);
  }
  return std::nullopt;
}

}  // namespace

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return absl::StrFormat("%d B", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; value >= 1023.95; value /= 1024) ++prefix;
  return absl::StrFormat("%.1f %ciB", value, *prefix);
}

absl::StatusOr<uint64_t> ParseBytes(absl::string_view text) {
  constexpr uint64_t kKi = 1 << 10, kMi = 1 << 20, kGi = 1 << 30;
  const std::optional<uint64_t> bytes =
      ParseQuantity(text, {{"", 1},
                           {"b", 1},
                           {"k", kKi},
                           {"kib", kKi},
                           {"kb", 1'000},
                           {"m", kMi},
                           {"mib", kMi},
                           {"mb", 1'000'000},
                           {"g", kGi},
                           {"gib", kGi},
                           {"gb", 1'000'000'000},
                           {"t", kGi * kKi},
                           {"tib", kGi * kKi},
                           {"tb", 1'000'000'000'000}});
  if (bytes) return *bytes;
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(text), " is not a size such as 0, 4096, 256MiB or 1.5GiB"));
}

std::string FormatTime(absl::Duration time) {
  // Each unit, and how many of it make the next.
  constexpr std::pair<const char*, double> kUnits[] = {
      {"µs", 1000}, {"ms", 1000}, {"s", 60}, {"min", 60}, {"h", 24}};
  double value = absl::ToDoubleMicroseconds(time);
  const char* unit = "d";
  for (const auto& [name, next] : kUnits) {
    if (value < next * 0.9995) {
      unit = name;
      break;
    }
    value /= next;
  }
  const int decimals = (value < 9.995 ? 1 : 0) + (value < 99.95 ? 1 : 0);
  return absl::StrFormat("%.*f %s", decimals, value, unit);
}

absl::StatusOr<absl::Duration> ParseTime(absl::string_view text) {
  constexpr uint64_t kMinute = 60'000, kDay = kMinute * 60 * 24;
  const std::optional<uint64_t> millis =
      ParseQuantity(text, {{"ms", 1},
                           {"s", 1000},
                           {"m", kMinute},
                           {"min", kMinute},
                           {"h", kMinute * 60},
                           {"d", kDay},
                           {"w", kDay * 7}});
  // Protobuf's durations end at 10,000 years.
  if (millis && *millis <= kDay * 365 * 10'000) {
    return absl::Milliseconds(static_cast<int64_t>(*millis));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(text), " is not a time with its unit, such as 90s, 12h or 30d"));
}

}  // namespace tunerd
