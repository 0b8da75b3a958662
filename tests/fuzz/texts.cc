// What people type: problem lists, and the values of cells and flags.
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "cache/remote/url.h"
#include "client/ctl/flags/cudnn_choice.h"
#include "client/ctl/flags/denial_text.h"
#include "conv/key.h"
#include "conv/list/csv.h"
#include "conv/list/problem_list.h"
#include "conv/list/values.h"
#include "conv/names.h"
#include "tests/fuzz/targets.h"

namespace tunerd::fuzz {
namespace {

bool FuzzProblemList(const std::string& input) {
  const absl::StatusOr<ProblemList> list = ParseProblemList(input);
  if (!list.ok()) return ExpectRefusal(list.status());
  for (const std::string& warning : list->warnings) {
    EXPECT_EQ(warning, Printable(warning));
  }
  const auto rows = [](const ProblemList& parsed) {
    std::vector<std::pair<std::string, std::string>> named;
    for (const Case& c : parsed.cases)
      named.emplace_back(c.name, ProblemKey(c.problem));
    return named;
  };
  for (const Case& c : list->cases) ExpectCanonical(c.problem);
  const std::string text = FormatProblemList(list->cases);
  const absl::StatusOr<ProblemList> again = ParseProblemList(text);
  EXPECT_OK(again) << text;
  EXPECT_EQ(rows(again.value_or(ProblemList())), rows(*list)) << text;
  return true;
}

Seeds ProblemListSeeds() {
  std::string utf16 = "\xFF\xFE";
  for (const char c :
       std::string("dtype\tinput\tout_channels\tkernel\r\nf32\t1x2x9\t4\t3")) {
    utf16 += {c, '\0'};
  }
  return {
      "dtype,input,out_channels,kernel,name\nf16,8x16x14x14,32,3,'=a\n"
      "# A comment\nbf16,(1, 2, 5, 5, 5),4,\"3,1,3\",\"b \"\"c\"\"\nd\"\n",
      "name;dtype;layout;input;out_channels;kernel;stride;padding;dilation;"
      "groups;pass;alignment;transposed;output_padding\n"
      "up;f32;nhwc;2x8x6x6;4;3;2;1;1;2,0;fwd;8;yes;1\n"
      "caf\xE9;f64;nchw;2x8x7;8;4;1;same;3;8;wgrad;16;no;0\n",
      FormatProblemList({ToCase(CanonicalProblem(R"(
          api: API_LEGACY pass: PASS_DGRAD dtype: DATA_TYPE_F16 pad_after: 2
          x { dims: [2, 3, 4, 4] strides: [200, 40, 8, 2] alignment: 4 }
          w { dims: [3, 3, 1, 1] })"))}),
      utf16};
}

bool FuzzText(const std::string& input) {
  const std::string valid = ValidUtf8(input);
  const std::string printable = Printable(input);
  EXPECT_EQ(ValidUtf8(valid), valid);
  EXPECT_EQ(Printable(printable), printable);
  EXPECT_EQ(Printable(Quoted(input)), Quoted(input));
  EXPECT_EQ(Trimmed(Trimmed(input)), Trimmed(input));

  const absl::StatusOr<std::string> text = DecodeText(input);
  if (!text.ok()) return ExpectRefusal(text.status());
  EXPECT_EQ(ValidUtf8(*text), *text);
  const std::string cell(Trimmed(*text));
  const std::string record =
      absl::StrCat(CsvCell(cell), ",", CsvCell(cell), "\n");
  EXPECT_THAT(CsvReader(record).Read(',').value_or(Seeds()),
              testing::ElementsAre(cell, cell))
      << record;
  return true;
}

// If `parse` takes `input`, it takes what `format` makes of the value, as that
// value.
template <typename Parser, typename Formatter>
bool RoundTrips(const std::string& input, Parser parse, Formatter format) {
  const auto value = parse(input);
  if (!value.ok()) return ExpectRefusal(value.status());
  const std::string text = format(*value);
  EXPECT_TRUE(parse(text) == value) << text;
  return true;
}

bool FuzzValue(const std::string& input) {
  const auto number = [](auto value) { return absl::StrCat(value); };
  const auto name = [](auto value) { return Name(value); };
  const auto passes = [](const std::vector<v1::Pass>& all) {
    return absl::StrJoin(
        all, ",", [](std::string* out, v1::Pass pass) { *out += Name(pass); });
  };
  const std::vector<bool> taken = {
      RoundTrips(input, ParseInteger, number),
      RoundTrips(input, ParseBool, number),
      RoundTrips(input, ParseSizes,
                 [](const auto& sizes) { return absl::StrJoin(sizes, "x"); }),
      RoundTrips(input, ParseApi, name),
      RoundTrips(input, ParseDataType, name),
      RoundTrips(input, ParseLayout, name),
      RoundTrips(input, ParseMode, name),
      RoundTrips(input, ParsePasses, passes),
      RoundTrips(input, ParseBytes, number),
      RoundTrips(input, ParseTime, [](absl::Duration time) {
        return absl::StrCat(absl::ToInt64Milliseconds(time), "ms");
      })};
  // The units that are printed are rounded, and may be larger than any that is
  // read.
  if (const uint64_t bytes = ParseBytes(input).value_or(0); bytes < 1e15) {
    EXPECT_NEAR(ParseBytes(FormatBytes(bytes)).value_or(-1), bytes,
                bytes * 0.05);
  }
  return std::ranges::count(taken, true) > 0;
}

// The parsers that fill in a part of a denial.
template <auto kParse, auto kFormat>
bool DenialPartRoundTrips(const std::string& input, v1::Pass pass) {
  v1::Denial denial, again;
  denial.set_pass(pass);
  again.set_pass(pass);
  if (const absl::Status status = kParse(input, denial); !status.ok()) {
    return ExpectRefusal(status);
  }
  EXPECT_OK(kParse(kFormat(denial), again));
  EXPECT_THAT(again, EqualsProto(denial)) << denial.ShortDebugString();
  return true;
}

bool FuzzKernel(const std::string& input) {
  bool taken = false;
  for (const v1::Pass pass : ListDefaults().passes) {
    taken |=
        DenialPartRoundTrips<ctl::ParseKernel, ctl::FormatKernel>(input, pass);
  }
  return taken;
}

bool FuzzVersions(const std::string& input) {
  if (const auto range = ctl::ParseVersions(input); range.ok()) {
    EXPECT_GT(range->min, 0);
    EXPECT_LE(range->min, range->max);
  }
  return DenialPartRoundTrips<ctl::ParseCudnnRange, ctl::FormatCudnnRange>(
      input, v1::PASS_FWD);
}

// The backend is never used, so nothing is opened or connected to.
bool FuzzRemoteUrl(const std::string& input) {
  static const std::string password_file = Scratch().Write("password", "");
  const auto parse = [](const std::string& url) {
    return remote::BackendFor(url, password_file, absl::Seconds(1)).status();
  };
  const absl::Status with_password = parse("redis://me:secret@" + input);
  EXPECT_FALSE(with_password.ok());
  EXPECT_THAT(std::string(with_password.message()),
              testing::Not(testing::HasSubstr("secret")));
  const absl::Status status = parse(input);
  return status.ok() || ExpectRefusal(status);
}

}  // namespace

std::vector<Target> TextTargets() {
  return {
      {"problem_list", FuzzProblemList, ProblemListSeeds},
      {"text", FuzzText,
       [] {
         // NOLINTNEXTLINE(misc-misleading-bidirectional): that is the input.
         return Seeds{"'=1+1", "# a, \"b\"\r\n(3, 3)", "\u00A0é\u202E\x1B[0m"};
       }},
      {"value", FuzzValue,
       [] {
         return Seeds{"6.4e1",       "2,048",       "(3, 3)",  "3×3",
                      "yes",         "legacy",      "bf16",    "nhwc",
                      "convolution", "dgrad,wgrad", "1.5 GiB", "0.25h"};
       }},
      {"remote_url", FuzzRemoteUrl,
       [] {
         return Seeds{"redis://me@localhost:6379/2", "redis://[::1]:1",
                      "redis+unix://me@/socket", "file:///folder"};
       }},
      {"kernel", FuzzKernel,
       [] {
         return Seeds{"eng23", "7", "WINOGRAD", "algo_1"};
       }},
      {"versions", FuzzVersions, [] {
         return Seeds{"9.19.0.56", "9.8..9.14", "9..", "..9.14.1", "all"};
       }}};
}

}  // namespace tunerd::fuzz
