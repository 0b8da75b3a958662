#include "client/ctl/flags/denial_text.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "client/ctl/flags/cudnn_choice.h"
#include "conv/choice.h"
#include "conv/names.h"

namespace tunerd::ctl {
namespace {

std::string AlgorithmName(v1::Pass pass, int id) {
  v1::Choice choice;
  choice.mutable_algorithm()->set_id(id);
  const std::string name = FormatChoice(pass, choice);
  return name.substr(0, name.find('/'));
}

// Omits the patch number if the shorter form implies it.
std::string BoundText(int version, absl::string_view implied_patch) {
  if (version == 0) return "";
  v1::CudnnVersion cudnn;
  cudnn.set_version(version);
  return std::string(absl::StripSuffix(FormatCudnn(cudnn), implied_patch));
}

absl::Status SetKernel(v1::Api api, int kernel, absl::string_view text,
                       v1::Denial& denial) {
  if (denial.api() != v1::API_UNSPECIFIED && denial.api() != api) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is a kernel of the ", Name(api),
                     " API, not of the ", Name(denial.api())));
  }
  denial.set_api(api);
  denial.set_kernel(kernel);
  return absl::OkStatus();
}

}  // namespace

std::string FormatKernel(const v1::Denial& denial) {
  if (denial.api() == v1::API_GRAPH)
    return absl::StrCat("eng", denial.kernel());
  return AlgorithmName(denial.pass(), static_cast<int>(denial.kernel()));
}

absl::Status ParseKernel(absl::string_view text, v1::Denial& denial) {
  const std::string name = absl::AsciiStrToUpper(text);
  const struct {
    const char* prefix;
    v1::Api api;
  } numbered[] = {
      {"", denial.api() == v1::API_LEGACY ? v1::API_LEGACY : v1::API_GRAPH},
      {"ENG", v1::API_GRAPH},
      {"ALGO_", v1::API_LEGACY}};
  for (const auto& [prefix, api] : numbered) {
    absl::string_view rest = name;
    int number = 0;
    if (absl::ConsumePrefix(&rest, prefix) && absl::SimpleAtoi(rest, &number) &&
        number >= 0) {
      return SetKernel(api, number, text, denial);
    }
  }
  // The largest number of algorithms that any pass has.
  constexpr int kAlgorithms = 8;
  for (int id = 0; id < kAlgorithms; ++id) {
    if (name == AlgorithmName(denial.pass(), id)) {
      return SetKernel(v1::API_LEGACY, id, text, denial);
    }
  }
  const size_t settings =
      name.find_first_of(absl::StartsWith(name, "ENG") ? "_/" : "/");
  if (settings != name.npos) {
    return absl::InvalidArgumentError(
        "a denial bars a kernel with all its settings; give " +
        Quoted(text.substr(0, settings)));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(text), " is neither an engine such as eng23 nor an algorithm of ",
      Name(denial.pass()), " such as ", AlgorithmName(denial.pass(), 1)));
}

std::string FormatCudnnRange(const v1::Denial& denial) {
  const int min = denial.min_cudnn(), max = denial.max_cudnn();
  if (min == max) return min == 0 ? "all" : BoundText(min, "");
  const std::string from = BoundText(min, ".0"), to = BoundText(max, ".99");
  return from == to ? from : from + ".." + to;
}

absl::Status ParseCudnnRange(absl::string_view text, v1::Denial& denial) {
  const std::vector<absl::string_view> ends =
      absl::StrSplit(text == "all" ? ".." : text, absl::MaxSplits("..", 1));
  VersionRange ranges[2];
  for (const int i : {0, 1}) {
    const absl::string_view end = i == 0 ? ends.front() : ends.back();
    if (end.empty()) continue;
    const absl::StatusOr<VersionRange> range = ParseVersions(end);
    if (!range.ok()) {
      return absl::InvalidArgumentError(
          Quoted(text) +
          " is not a version or a range, such as 9.19, 9.8..9.14 or 9.8..");
    }
    ranges[i] = *range;
  }
  if (ranges[1].max != 0 && ranges[1].max < ranges[0].min) {
    return absl::InvalidArgumentError(Quoted(text) + " ends before it begins");
  }
  denial.set_min_cudnn(ranges[0].min);
  denial.set_max_cudnn(ranges[1].max);
  return absl::OkStatus();
}

}  // namespace tunerd::ctl
