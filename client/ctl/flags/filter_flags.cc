#include "client/ctl/flags/filter_flags.h"

#include "base/proto_time.h"
#include "base/text.h"
#include "base/units.h"
#include "client/ctl/flags/cudnn_choice.h"
#include "conv/list/values.h"

namespace tunerd::ctl {

void FilterFlags::Declare(const Flags& command_flags) {
  const Flags flags = command_flags.Group("Filters, which must all match");
  // Sets the filter's field from the flag's parsed value.
  const auto field = [this](auto parse, auto set) {
    return [this, parse, set](absl::string_view text) {
      ASSIGN_OR_RETURN(const auto value, parse(text));
      (filter_.*set)(value);
      return absl::OkStatus();
    };
  };
  flags.Value("--gpu", "TEXT", "Part of the GPU model's name, such as H100",
              [this](absl::string_view text) {
                filter_.set_gpu(ValidUtf8(text));
                return absl::OkStatus();
              });
  flags.Value("--cudnn", "VERSION", "9.19.0, or 9.19 for all its patches",
              [this](absl::string_view text) {
                ASSIGN_OR_RETURN(const VersionRange range, ParseVersions(text));
                filter_.set_min_cudnn(range.min);
                filter_.set_max_cudnn(range.max);
                return absl::OkStatus();
              });
  flags.Value("--layout", "LAYOUT", "nchw, nhwc or strided",
              field(ParseLayout, &v1::Filter::set_layout));
  flags.Value("--dtype", "TYPE", "f16, bf16, f32 or f64",
              field(ParseDataType, &v1::Filter::set_dtype));
  flags.Parsed("--pass", "PASSES", passes_, ParsePasses,
               "Some of fwd,dgrad,wgrad");
  flags.Value("--api", "API", "graph or legacy",
              field(ParseApi, &v1::Filter::set_api));
  flags.Value("--older-than", "AGE", "Measured before that, such as 12h or 30d",
              [this](absl::string_view text) {
                ASSIGN_OR_RETURN(const absl::Duration age, ParseTime(text));
                *filter_.mutable_older_than() = ToProto(age);
                return absl::OkStatus();
              });
}

bool FilterFlags::empty() const {
  return passes_.empty() && filter_.ByteSizeLong() == 0;
}

std::vector<v1::Filter> FilterFlags::Filters() const {
  if (passes_.empty()) return {filter_};
  std::vector<v1::Filter> filters;
  for (const v1::Pass pass : passes_) {
    filters.emplace_back(filter_).set_pass(pass);
  }
  return filters;
}

}  // namespace tunerd::ctl
