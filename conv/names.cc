#include "conv/names.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/descriptor.h"

namespace tunerd {
namespace {

// Relies on enums that count up from a value named <PREFIX>UNSPECIFIED.
std::vector<std::string> ShortNames(
    const google::protobuf::EnumDescriptor& type) {
  const size_t prefix = type.value(0)->name().rfind("UNSPECIFIED");
  std::vector<std::string> names(type.value_count());
  for (int i = 1; i < type.value_count(); ++i) {
    names[i] = absl::AsciiStrToLower(type.value(i)->name().substr(prefix));
  }
  return names;
}

template <typename Enum>
const std::string& EnumName(Enum value) {
  static const auto& names = *new std::vector<std::string>(
      ShortNames(*google::protobuf::GetEnumDescriptor<Enum>()));
  const auto index = static_cast<size_t>(value);
  return names[index < names.size() ? index : 0];
}

}  // namespace

const std::string& Name(v1::Api value) { return EnumName(value); }
const std::string& Name(v1::Pass value) { return EnumName(value); }
const std::string& Name(v1::DataType value) { return EnumName(value); }
const std::string& Name(v1::Layout value) { return EnumName(value); }
const std::string& Name(v1::Mode value) { return EnumName(value); }
const std::string& Name(v1::MathType value) { return EnumName(value); }
const std::string& Name(v1::Effort value) { return EnumName(value); }
const std::string& Name(v1::Provisional value) { return EnumName(value); }
const std::string& Name(v1::Failure::Cause value) { return EnumName(value); }
const std::string& Name(v1::Outcome value) { return EnumName(value); }
const std::string& Name(v1::MissReason value) { return EnumName(value); }

std::string FormatCudnn(const v1::CudnnVersion& cudnn) {
  const int version = cudnn.version();
  return absl::StrCat(version / 10000, ".", version / 100 % 100, ".",
                      version % 100);
}

std::string Describe(const v1::Problem& p) {
  return absl::StrCat(Name(p.api()), " ", Name(p.pass()), " ", Name(p.dtype()),
                      " ", Name(p.layout()), " input ",
                      absl::StrJoin(p.x().dims(), "x"), " filter ",
                      absl::StrJoin(p.w().dims(), "x"), " stride ",
                      absl::StrJoin(p.stride(), "x"), " padding ",
                      absl::StrJoin(p.pad_before(), "x"), " dilation ",
                      absl::StrJoin(p.dilation(), "x"));
}

}  // namespace tunerd
