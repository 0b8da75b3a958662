#include "tests/support/support.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "conv/problem.h"
#include "google/protobuf/text_format.h"

namespace tunerd {

void ParseText(const std::string& text, google::protobuf::Message& message) {
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message))
      << text;
}

v1::Problem CanonicalProblem(const std::string& text) {
  const absl::StatusOr<v1::Problem> problem =
      Canonicalize(Parse<v1::Problem>(text));
  EXPECT_OK(problem) << text;
  return problem.value_or(v1::Problem());
}

v1::Problem SampleProblem(int64_t batch, v1::Api api) {
  return CanonicalProblem(absl::StrCat(
      "api: ", v1::Api_Name(api), " pass: PASS_FWD dtype: DATA_TYPE_F32 ",
      "x { dims: [", batch, ", 16, 14, 14] } w { dims: [32, 16, 3, 3] } ",
      "pad_before: 1"));
}

std::string SourcePath(const std::string& relative) {
  return TUNERD_SOURCE_DIR "/" + relative;
}

std::string BuildPath(const std::string& relative) {
  return TUNERD_BINARY_DIR "/" + relative;
}

TempDir::TempDir() : path_("/tmp/tunerd-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) std::abort();
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::Write(const std::string& name,
                           const std::string& bytes) const {
  std::string file = *this / name;
  EXPECT_TRUE(std::ofstream(file, std::ios::binary) << bytes) << file;
  return file;
}

}  // namespace tunerd
