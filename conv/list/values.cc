#include "conv/list/values.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace tunerd {
namespace {

absl::Status BadValue(absl::string_view text, absl::string_view fault) {
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " ", fault));
}

// A value and its spellings, separated by spaces. Messages show the first.
template <typename T>
using Spellings = std::pair<T, absl::string_view>;

template <typename T>
absl::StatusOr<T> ParseWord(absl::string_view text,
                            std::initializer_list<Spellings<T>> values) {
  const std::string folded = FoldWord(text);
  std::vector<absl::string_view> names;
  for (const auto& [value, spellings] : values) {
    const std::vector<absl::string_view> words = absl::StrSplit(spellings, ' ');
    for (const absl::string_view word : words) {
      if (FoldWord(word) == folded) return value;
    }
    names.push_back(words.front());
  }
  return BadValue(text,
                  absl::StrCat("is not one of ", absl::StrJoin(names, ", ")));
}

// Replaces typographic signs, and the full-width characters of East Asian
// keyboards, by their ASCII equivalents.
std::string PlainSigns(absl::string_view text) {
  std::string plain;
  for (text = Trimmed(text); !text.empty();) {
    const char* start = text.data();
    const char32_t c = ConsumeCharacter(text);
    if (c >= 0xFF01 && c <= 0xFF5E) {
      plain += static_cast<char>(c - 0xFEE0);
    } else {
      plain.append(start, text.data());
    }
  }
  return absl::StrReplaceAll(plain, {{"×", "x"},
                                     {"X", "x"},
                                     {"*", "x"},
                                     {"−", "-"},
                                     {"’", "'"},
                                     {"\u00A0", " "},
                                     {"\u2009", " "},
                                     {"\u202F", " "},
                                     {"\u3000", " "}});
}

// Whether `number` is digits with `mark` between the thousands.
bool HasThousands(absl::string_view number, char mark) {
  const std::vector<absl::string_view> groups = absl::StrSplit(number, mark);
  if (groups.size() < 2 || groups[0].empty() || groups[0].size() > 3 ||
      groups[0].front() == '0') {
    return false;
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (i > 0 && groups[i].size() != 3) return false;
    if (!std::ranges::all_of(groups[i], absl::ascii_isdigit)) return false;
  }
  return true;
}

}  // namespace

std::string FoldWord(absl::string_view text) {
  std::string word = absl::AsciiStrToLower(PlainSigns(text));
  std::erase_if(word, [](char c) { return absl::StrContains(" \n_-.", c); });
  return word;
}

absl::StatusOr<int64_t> ParseInteger(absl::string_view text) {
  std::string number = PlainSigns(text);
  for (const char mark : {',', '.', ' ', '\'', '_'}) {
    if (!HasThousands(number, mark)) continue;
    const std::string first = number.substr(0, number.find(mark));
    const bool whole_either_way = number.substr(first.size() + 1) == "000";
    std::erase(number, mark);
    if (mark == '.' || (mark == ',' && whole_either_way)) {
      return BadValue(text, absl::StrCat("is ambiguous: the mark may be a "
                                         "decimal one or not; write ",
                                         first, " or ", number));
    }
  }
  if (int64_t value = 0; absl::SimpleAtoi(number, &value)) return value;
  std::ranges::replace(number, ',', '.');
  double value = 0;
  if (number.find_first_not_of("0123456789.+-eE") != number.npos ||
      !absl::SimpleAtod(number, &value) || value != std::floor(value)) {
    return BadValue(text, "is not a whole number");
  }
  if (std::abs(value) >= 0x1p53) return BadValue(text, "is too large");
  return static_cast<int64_t>(value);
}

absl::StatusOr<std::vector<int64_t>> ParseSizes(absl::string_view text) {
  const std::string plain = PlainSigns(text);
  absl::string_view list = absl::StripPrefix(plain, "torch.Size");
  while ((absl::StartsWith(list, "(") && absl::EndsWith(list, ")")) ||
         (absl::StartsWith(list, "[") && absl::EndsWith(list, "]"))) {
    // Python writes a tuple of one as (3,).
    list = absl::StripSuffix(Trimmed(list.substr(1, list.size() - 2)), ",");
  }
  std::vector<absl::string_view> parts;
  if (absl::StrContains(list, 'x')) {
    parts = absl::StrSplit(list, 'x');
  } else if (absl::StrContains(list, ',')) {
    parts = absl::StrSplit(list, ',');
  } else {
    parts = absl::StrSplit(list, ' ', absl::SkipEmpty());
  }
  if (parts.size() > 1 && !absl::StrContains(list, 'x')) {
    for (const absl::string_view part : parts) {
      if (Trimmed(part).size() > 1 && Trimmed(part).front() == '0') {
        return BadValue(text,
                        "may be one number or several; write them as 1024 or "
                        "as 1x24");
      }
    }
  }
  const absl::Status no_list =
      BadValue(text, "is not a list of whole numbers such as 3 or 3x3");
  if (parts.empty()) return no_list;
  std::vector<int64_t> sizes;
  for (const absl::string_view part : parts) {
    if (Trimmed(part).empty()) return no_list;
    ASSIGN_OR_RETURN(sizes.emplace_back(), ParseInteger(part));
  }
  return sizes;
}

absl::StatusOr<bool> ParseBool(absl::string_view text) {
  if (const auto number = ParseInteger(text); number.ok()) {
    if (*number == 0 || *number == 1) return *number == 1;
  }
  return ParseWord<bool>(text,
                         {{true, "true yes y t"}, {false, "false no n f"}});
}

absl::StatusOr<v1::Api> ParseApi(absl::string_view text) {
  return ParseWord<v1::Api>(
      text, {{v1::API_GRAPH, "graph"}, {v1::API_LEGACY, "legacy"}});
}

absl::StatusOr<v1::DataType> ParseDataType(absl::string_view text) {
  return ParseWord<v1::DataType>(
      text,
      {{v1::DATA_TYPE_F16, "f16 fp16 float16 half torch.float16 torch.half"},
       {v1::DATA_TYPE_BF16, "bf16 bfloat16 torch.bfloat16"},
       {v1::DATA_TYPE_F32, "f32 fp32 float32 float torch.float32 torch.float"},
       {v1::DATA_TYPE_F64,
        "f64 fp64 float64 double torch.float64 torch.double"}});
}

absl::StatusOr<v1::Layout> ParseLayout(absl::string_view text) {
  return ParseWord<v1::Layout>(
      text, {{v1::LAYOUT_NCHW,
              "nchw ncw ncl ncdhw channels_first contiguous contiguous_format "
              "torch.contiguous_format"},
             {v1::LAYOUT_NHWC,
              "nhwc nwc nlc ndhwc channels_last channels_last_3d "
              "torch.channels_last torch.channels_last_3d"},
             {v1::LAYOUT_STRIDED, "strided"}});
}

absl::StatusOr<v1::Mode> ParseMode(absl::string_view text) {
  return ParseWord<v1::Mode>(text,
                             {{v1::MODE_CROSS_CORRELATION, "cross_correlation"},
                              {v1::MODE_CONVOLUTION, "convolution"}});
}

absl::StatusOr<std::vector<v1::Pass>> ParsePasses(absl::string_view text) {
  const auto parse_one = [](absl::string_view word) {
    return ParseWord<v1::Pass>(
        word, {{v1::PASS_FWD, "fwd forward fprop"},
               {v1::PASS_DGRAD, "dgrad bwd_data backward_data"},
               {v1::PASS_WGRAD, "wgrad bwd_filter backward_filter"}});
  };
  if (FoldWord(text) == "all") {
    return std::vector{v1::PASS_FWD, v1::PASS_DGRAD, v1::PASS_WGRAD};
  }
  // "backward data" is one pass, and "fwd dgrad" is two.
  const auto only = parse_one(text);
  if (only.ok()) return std::vector{*only};
  std::set<v1::Pass> passes;
  for (const absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(",;+|/ "), absl::SkipEmpty())) {
    ASSIGN_OR_RETURN(const v1::Pass pass, parse_one(word));
    passes.insert(pass);
  }
  if (passes.empty()) return only.status();
  return std::vector(passes.begin(), passes.end());
}

}  // namespace tunerd
