#include "conv/list/problem_list.h"

#include <fstream>
#include <map>
#include <sstream>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "conv/names.h"
#include "rapidcheck.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr char kListHeader[] =
    "name,dtype,layout,input,out_channels,kernel,padding\n";
constexpr char kListRow[] = "a,f16,nhwc,8x64x9x9,2048,3x3,1\n";

// The list's cases written anew, or the error.
std::string Rewritten(const std::string& bytes) {
  const absl::StatusOr<ProblemList> list = ParseProblemList(bytes);
  return list.ok() ? FormatProblemList(list->cases) : list.status().ToString();
}

// "api pass" of each case.
std::vector<std::string> Calls(const std::string& bytes,
                               const ListDefaults& defaults) {
  std::vector<std::string> calls;
  const ProblemList list = ParseProblemList(bytes, defaults).value();
  for (const Case& c : list.cases) {
    calls.push_back(Name(c.problem.api()) + " " + Name(c.problem.pass()));
  }
  return calls;
}

TEST(ProblemList, ACommentMayEndTheHeaderOrFollowAQuotedCell) {
  EXPECT_EQ(Rewritten("dtype,input,out_channels,padding,kernel # px, odd\n"
                      "f16,8x8x8x8,8,1,\"(3, 3)\" # stem, first\n"),
            Rewritten("dtype,input,out_channels,padding,kernel\n"
                      "f16,8x8x8x8,8,1,3\n"));
  EXPECT_OK(ParseProblemList(
      "Layer #,dtype,input,out_channels,kernel\n1,f16,8x8x8x8,8,3\n"));
}

TEST(ProblemList, WarnsOfACommentThatMayBeANumberedLayer) {
  ASSERT_OK_AND_ASSIGN(
      const ProblemList list,
      ParseProblemList(absl::StrCat(kListHeader, "#1", kListRow, "#", kListRow,
                                    "#2 b\n", kListRow)));
  EXPECT_EQ(list.cases.size(), 3);
  EXPECT_THAT(list.warnings, ElementsAre(testing::StartsWith("line 2: taken")));
}

TEST(ProblemList, RefusesAShortRowAlsoIfTheLastColumnIsUnknown) {
  EXPECT_THAT(Rewritten("dtype,input,out_channels,kernel,stride,padding,notes\n"
                        "f16,8x8x8x8,8,3,2,1\n"),
              testing::HasSubstr("line 2, column 7 (notes): the row has 6"));
}

absl::StatusOr<ProblemList> ExampleList() {
  std::stringstream bytes;
  bytes << std::ifstream(SourcePath("examples/resnet50.csv")).rdbuf();
  return ParseProblemList(bytes.str());
}

TEST(ProblemList, TheExampleHasThreePassesOfEachLayer) {
  ASSERT_OK_AND_ASSIGN(const ProblemList list, ExampleList());
  ASSERT_EQ(list.cases.size(), 69);
  EXPECT_THAT(list.warnings, IsEmpty());
  EXPECT_EQ(list.cases[2].name, "resnet50.0");
  EXPECT_THAT(list.cases[2].problem, EqualsProto(CanonicalProblem(R"pb(
                pass: PASS_WGRAD
                dtype: DATA_TYPE_BF16
                layout: LAYOUT_NHWC
                x { dims: [ 128, 1024, 14, 14 ] }
                w { dims: [ 2048, 1024, 1, 1 ] }
                stride: 2)pb")));
}

TEST(ProblemList, TheExampleCountsTheLayersOfResNet50) {
  ASSERT_OK_AND_ASSIGN(const ProblemList list, ExampleList());
  std::map<std::string, int64_t> calls, weights;
  for (const Case& c : list.cases) {
    const auto& dims = c.problem.w().dims();
    calls[Name(c.layer.pass)] += c.count;
    weights[Name(c.layer.pass)] +=
        c.count * dims[0] * dims[1] * dims[2] * dims[3];
  }
  EXPECT_THAT(calls, ElementsAre(Pair("dgrad", 52), Pair("fwd", 53),
                                 Pair("wgrad", 53)));
  // The model's parameters, less those of its classifier and batch norms.
  constexpr int64_t kWeights = 25'557'032 - 2'049'000 - 53'120;
  EXPECT_THAT(weights,
              ElementsAre(Pair("dgrad", kWeights - int64_t{64} * 3 * 7 * 7),
                          Pair("fwd", kWeights), Pair("wgrad", kWeights)));
}

TEST(ProblemList, ACountHoldsForEachPassOfItsRowAndIsWrittenBack) {
  const std::string bytes =
      "dtype,input,out_channels,kernel,pass,Count\n"
      "f32,1x2x9,2,3,fwd "
      "wgrad,4.0\nf32,1x2x9,2,3,dgrad,0\nf32,1x2x9,2,5,fwd,\n";
  for (const std::string& text : {bytes, Rewritten(bytes)}) {
    ASSERT_OK_AND_ASSIGN(const ProblemList list, ParseProblemList(text));
    const auto runs = [](int n) { return testing::Field(&Case::count, n); };
    EXPECT_THAT(list.cases, ElementsAre(runs(4), runs(4), runs(0), runs(1)));
    EXPECT_THAT(list.warnings, IsEmpty());
  }
}

TEST(ProblemList, PassesShareAWrittenRowUnlessTheyDifferOrRepeat) {
  const std::vector<std::string> lines = absl::StrSplit(
      Rewritten("dtype,input,out_channels,kernel,pass,count\n"
                "f32,1x2x9,2,3,all,2\nf32,1x2x9,2,3,fwd,2\n"
                "f32,1x2x9,2,3,dgrad,2\nf32,1x2x9,2,3,wgrad,1\n"),
      '\n', absl::SkipEmpty());
  const auto row = [](const std::string& passes, const std::string& count) {
    return testing::AllOf(testing::HasSubstr("," + passes + ","),
                          testing::EndsWith("," + count));
  };
  EXPECT_THAT(lines, ElementsAre(row("pass", "count"), row("all", "2"),
                                 row("fwd dgrad", "2"), row("wgrad", "1")));
}

TEST(ProblemList, EachWayOfSavingItGivesTheCleanFilesResult) {
  const std::string header = kListHeader, row = kListRow;
  const std::string clean = Rewritten(header + row);
  ASSERT_THAT(clean, testing::HasSubstr("\na,f16,nhwc,8x64x9x9,2048,3x3,"));
  std::string utf16 = "\xFF\xFE";
  for (const char c : header + row) utf16 += {c, '\0'};
  for (
      const std::string& bytes : std::vector<std::string>{
          utf16, "\xEF\xBB\xBF" + header + "a,f16,nhwc,8x64x9x9,2048,3x3,1\r\n",
          "Layers of \"my net\"; v2\n\n# dtype,input,out_channels,kernel\n" +
              header + "\n,,,,,,\n# b,f16\n\"# c, d\",,,,,,\n" + row,
          "```csv\n" + header + row + "```\n", "# " + header + row,
          "#," + header + "1," + row, header + row + header,
          "sep=;\nName;DType;Layout;Input;Out Channels;Kernel;Padding\n"
          "a;FP16;NHWC;8, 64, 9, 9;2048,0;3,0;1,00",
          "padding\tkernel_size\tout-channels\tinput\tlayout\tdtype\tname\n"
          "same\t3×3\t2 048\t8X64X9X9\tchannels_last\thalf\ta\n",
          header +
              R"csv( "a" , "float16","NDHWC","(8, 64, 9, 9)","2,048","[3, 3]","1")csv",
          header + "a,torch.float16,nhwc,torch.Size([8, 64, 9, "
                   "9]),2048.0,(3,),(1, 1),,",
          header + "\u00A0a,ｆ16,nhwc,8 x 64 x 9 x 9,2.048E+03,３,1  # 3x3, "
                   "padded"}) {
    EXPECT_EQ(Rewritten(bytes), clean) << Printable(bytes);
  }
}

TEST(ProblemList, ValidPaddingIsNone) {
  const std::string start = std::string(kListHeader) + "a,f16,,1x1x9,1,3,";
  EXPECT_EQ(ParseProblemList(start + "VALID")->cases[0].layer.padding,
            Layer::Sizes{0});
}

TEST(ProblemList, UnknownColumnsAreNamedUnlessExpected) {
  ASSERT_OK_AND_ASSIGN(
      const ProblemList list,
      ParseProblemList("dtype,input,out_channels,kernel,strid,time_us,bias\n"
                       "f32,1x1x9,1,3,2,5.5,no\n",
                       {.other_columns = {"time_us"}}));
  EXPECT_THAT(
      list.warnings,
      ElementsAre("line 1: ignoring the unknown columns 'strid', 'bias'"));
}

TEST(ProblemList, ARowsPassesAreIntersectedWithTheWantedOnes) {
  const std::string list =
      "dtype,input,out_channels,kernel,pass,transposed\n"
      "f32,1x2x9,2,3,\"wgrad,fwd\",\nf32,1x2x9,2,3,dgrad,\nf32,1x2x9,2,3,,"
      "yes\n";
  EXPECT_THAT(Calls(list, {.passes = {v1::PASS_FWD}}),
              ElementsAre("graph fwd", "graph dgrad"));
}

TEST(ProblemList, ARowsApiHoldsUnlessOneIsForced) {
  const std::string list =
      "dtype,input,out_channels,kernel,pass,api\n"
      "f32,1x2x9,2,3,fwd,legacy\nf32,1x2x9,2,3,fwd,\n";
  EXPECT_THAT(Calls(list, {}), ElementsAre("legacy fwd", "graph fwd"));
  EXPECT_THAT(Calls(list, {.force_api = true}),
              ElementsAre("graph fwd", "graph fwd"));
}

TEST(ProblemList, ABadValueIsNamedByItsColumn) {
  const RowText good = {{"dtype", "f32"},
                        {"input", "2x4x9x9"},
                        {"out_channels", "6"},
                        {"kernel", "3"}};
  const std::pair<RowText, const char*> faults[] = {
      {{{"dtype", "int8"}}, "dtype: 'int8' is not one of f16, bf16, f32, f64"},
      {{{"dtype", ""}}, "dtype: is required"},
      {{{"input", "2x0x9x9"}}, "input: must be at least 1, not 0"},
      {{{"input", "9x9"}}, "input: needs a batch, channels and 1 to 3"},
      {{{"input", "2x4xx9"}}, "input: '2x4xx9' is not a list"},
      {{{"input", "2x4x9x99999999999"}}, "input: must be at most 2147483647"},
      {{{"input", "2000000000x4x2000000000x9"}}, "input: overflow"},
      {{{"out_channels", "-6"}}, "out_channels: must be at least 1, not -6"},
      {{{"out_channels", "6.5"}}, "out_channels: '6.5' is not a whole number"},
      {{{"out_channels", "1e30"}}, "out_channels: '1e30' is too large"},
      {{{"out_channels", "1.000"}}, "out_channels: '1.000' is ambiguous"},
      {{{"kernel", "11"}}, "kernel: the kernel spans 11"},
      {{{"kernel", "3x3x3"}}, "kernel: has 3 values, but the input has 2"},
      {{{"kernel", "1,024"}}, "kernel: '1,024' may be one number or several"},
      {{{"stride", "0"}}, "stride: must be at least 1"},
      {{{"padding", "-1"}}, "padding: must be at least 0"},
      {{{"padding", "same"}, {"stride", "2"}}, "padding: 'same' needs"},
      {{{"padding", "6"}, {"transposed", "1"}}, "padding: leaves no output"},
      {{{"groups", "0"}}, "groups: must be at least 1"},
      {{{"groups", "4"}}, "groups: 4 does not divide both"},
      {{{"pass", "backward"}}, "pass: 'backward' is not one of"},
      {{{"count", "-1"}}, "count: must be from 0 to 2147483647, not -1"},
      {{{"count", "1e10"}}, "count: must be from 0 to 2147483647"},
      {{{"count", "0.5"}}, "count: '0.5' is not a whole number"},
      {{{"alignment", "12"}}, "alignment: must be a power of two"},
      {{{"output_padding", "1"}}, "output_padding: is for transposed layers"},
      {{{"output_padding", "1"}, {"transposed", "true"}},
       "output_padding: must be below the stride"},
      {{{"stride", "2000000000"}, {"transposed", "true"}},
       "input: the output that it gives: must be at most"},
      {{{"compute", "f16"}}, "compute: must be"},
      {{{"layout", "strided"}}, "layout: must be 'strided' exactly when"},
      {{{"layout", "strided"}, {"tensor_strides", "1x1x1x1/1/1"}},
       "tensor_strides: make elements overlap"},
      {{{"tensor_alignments", "4x4"}}, "tensor_alignments: needs three"},
      {{{"tensor_alignments", "4x4x8"}, {"alignment", "4"}},
       "alignment: give either"}};
  for (auto [row, message] : faults) {
    row.insert(good.begin(), good.end());
    const absl::Status status = ParseRow(row, {}).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
    EXPECT_THAT(std::string(status.message()), testing::StartsWith(message));
  }
}

TEST(ProblemList, AFaultIsGivenItsLineAndColumn) {
  const std::string header = kListHeader;
  const std::pair<std::string, const char*> faults[] = {
      {"Title\n" + header +
           "\"two\nlines\",f16,,1x1x9,1,3,\n\nb,f16,,1x1x9,1,0,",
       "line 6, column 6 (kernel): must be at least 1, not 0"},
      {header + "a,f16,,1x1x9,1,3,#N/A", "line 2, column 7 (padding): '#N/A'"},
      {header + "a,f16,1x1x9,1,3,1",
       "line 2, column 7 (padding): the row has 6"},
      {header + "a,f16,,1x1x9x9,1,3,3,1", "line 2, column 8: '1' is past"},
      {header + "\"a,f16\n", "line 2, column 1: the opening quote is never"},
      {header + "\"a\"b,f16",
       "line 2, column 1: 'b' follows the closing quote"},
      {"dtype;input;out_channels;kernel;padding\nf16;1x1x9x9;1;3;1,0",
       "line 2, column 5 (padding): '1,0' may be one number or two"},
      {"dtype,input,out_channels,kernel,Kernel Size\n",
       "line 1, column 5 (kernel): repeats column 4"},
      {"\nname,dtype,input\n", "line 2: the header lacks out_channels, kernel"},
      {kListRow, "found no header"},
      {"", "found no header"}};
  for (const auto& [bytes, message] : faults) {
    EXPECT_THAT(ParseProblemList(bytes),
                Fails(absl::StatusCode::kInvalidArgument, message));
  }
}

TEST(ProblemList, IsRefusedAtTheRowThatPassesTheLimitOfCases) {
  std::string bytes =
      "dtype,input,out_channels,kernel,pass\nf32,1x2x9,2,3,fwd\n";
  for (int row = 0; row < 33'333; ++row) bytes += "f32,1x2x9,2,3,\n";
  // Lines 2 to 33,335 hold exactly the limit. Line 33,337 is never reached.
  bytes += "f32,1x2x9,2,3,fwd\nbad\n";
  EXPECT_THAT(
      ParseProblemList(bytes).status(),
      Fails(absl::StatusCode::kInvalidArgument,
            "line 33336: a problem list may hold at most 100000 cases"));
}

TEST(ProblemList, AFileRowOrCellPastItsLimitIsRefused) {
  const std::string header = kListHeader, row = kListRow;
  const auto with_cells = [&](size_t cells) {
    return header + row.substr(0, row.size() - 1) + std::string(cells - 7, ',');
  };
  const auto with_name = [&](size_t bytes) {
    return header + std::string(bytes - 1, 'a') + row;
  };
  const auto refusal = [](const std::string& bytes) {
    return std::string(ParseProblemList(bytes).status().message());
  };
  EXPECT_EQ(refusal(with_cells(16'384)), "");
  EXPECT_EQ(refusal(with_cells(16'385)),
            "line 2, column 16385: a row may have at most 16384 cells");
  EXPECT_EQ(refusal(with_name(128 << 10)), "");
  EXPECT_EQ(refusal(with_name((128 << 10) + 1)),
            "line 2, column 1: a cell may hold at most 128.0 KiB");
  EXPECT_EQ(refusal(header + row + std::string(kMaxListBytes, '\n')),
            "a problem list may hold at most 32.0 MiB");
}

TEST(ProblemList, GivesAtMostTwentyWarnings) {
  std::string bytes = kListHeader;
  for (int i = 0; i < 30; ++i) absl::StrAppend(&bytes, "#1", kListRow);
  EXPECT_EQ(ParseProblemList(bytes).value().warnings.size(), 20);
}

TEST(ProblemList, ADamagedListIsRefusedOrCanBeWrittenAgain) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<uint8_t, char>>& edits) {
    for (const auto& [place, byte] : edits) {
      std::string bytes = std::string(kListHeader) + kListRow;
      bytes[place % bytes.size()] = byte;
      const absl::StatusOr<ProblemList> list = ParseProblemList(bytes);
      if (list.ok()) {
        const std::string written = FormatProblemList(list->cases);
        RC_ASSERT(Rewritten(written) == written);
      } else {
        RC_ASSERT(absl::IsInvalidArgument(list.status()));
      }
    }
  }));
}

}  // namespace
}  // namespace tunerd
