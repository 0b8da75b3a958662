// Rows in each format, and what only a terminal gets.

#include <pty.h>

#include <cmath>
#include <cstdlib>
#include <functional>

#include "base/unique_fd.h"
#include "client/ctl/output/results.h"
#include "client/ctl/output/text_table.h"
#include "conv/list/problem_list.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "tests/host/machine.h"

namespace tunerd::ctl {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

constexpr char kAwkwardName[] = "=A1,\"b\"\\\x1b[2J\n\xff";

// What `use` sends to both streams of a console.
std::string InFile(const std::function<void(Console&)>& use) {
  const TempDir dir;
  const File file(std::fopen((dir / "out").c_str(), "w"), std::fclose);
  Console out(file.get(), file.get());
  use(out);
  EXPECT_TRUE(out.Finish());
  std::fflush(file.get());
  return FileBytes(dir / "out");
}

// The same on a terminal that is 40 columns wide.
std::string OnTerminal(const std::function<void(Console&)>& use) {
  TestMachine machine;
  machine.Set("TERM", "xterm");
  int screen = -1, terminal = -1;
  const winsize size = {.ws_col = 40};
  EXPECT_EQ(openpty(&screen, &terminal, nullptr, nullptr, &size), 0);
  const UniqueFd reader(screen);
  {
    const File file(fdopen(terminal, "w"), std::fclose);
    Console out(file.get(), file.get());
    use(out);
    EXPECT_TRUE(out.Finish());
  }
  std::string shown;
  for (char c; read(reader.get(), &c, 1) == 1;) shown += c;
  return shown;
}

Case NamedCase(const std::string& name, const char* pass) {
  return ParseRow({{"name", name},
                   {"dtype", "f16"},
                   {"input", "8x3x9x9"},
                   {"out_channels", "4"},
                   {"kernel", "3x1"},
                   {"stride", "2"},
                   {"pass", pass}},
                  {.api = v1::API_LEGACY})
      ->front();
}

Answer AnswerOf(const std::string& decision) {
  return {Parse<v1::DeviceModel>("name: 'GPU'"),
          Parse<v1::CudnnVersion>("version: 91900"),
          Parse<v1::Decision>(decision)};
}

constexpr char kPicked[] = R"pb(
  outcome: OUTCOME_HIT
  pick {
    choice { algorithm { id: 1 math_type: MATH_TYPE_TENSOR_OP } }
    timing { time_us: 8.7 }
    workspace_bytes: 5368709120
  }
  baseline { timing { time_us: 17.4 } })pb";

std::function<void(Console&)> AwkwardRow(Format format) {
  return [format](Console& out) {
    ResultWriter::Create(format, out)
        ->Write(NamedCase(kAwkwardName, "fwd"), AnswerOf(kPicked));
  };
}

TEST(CtlOutput, ATableIsAlignedAndShowsMarksAndReasons) {
  const std::string table = InFile([](Console& out) {
    const auto writer = ResultWriter::Create(Format::kTable, out);
    writer->Write(NamedCase("a", "fwd"), AnswerOf(kPicked));
    writer->Write(NamedCase("a", "dgrad"), AnswerOf(R"pb(
                    outcome: OUTCOME_SWEPT
                    pick {
                      choice { algorithm { math_type: MATH_TYPE_FMA } }
                      timing { time_us: 1500 }
                    }
                    provisional: PROVISIONAL_CONTENTION
                    not_stored: true
                    f32_compute_substituted: true)pb"));
    writer->Write(
        NamedCase("b", "wgrad"), AnswerOf(R"pb(
          outcome: OUTCOME_MISS
          message: "no verified kernel meets the constraints; the least workspace is 1 MiB")pb"));
  });
  EXPECT_EQ(table, R"(GPU, cuDNN 9.19.0, legacy API
  PASS   OUTCOME     TIME    GAIN   WORKSPACE  CHOICE
a: f16 nchw 8x3x9x9 -> 4, kernel 3x1, stride 2
  fwd    hit      8.70 µs   2.00x     5.0 GiB  IMPLICIT_PRECOMP_GEMM/tensor_op
  dgrad  swept    1.50 ms       -         0 B  ALGO_0/fma
                  ! provisional (contention); not stored; f32 in place of f16
b: f16 nchw 8x3x9x9 -> 4, kernel 3x1, stride 2
  wgrad  miss     no verified kernel meets the constraints; the least workspace
                  is 1 MiB
)");
}

TEST(CtlOutput, JsonHasNumbersNullsAndValidText) {
  google::protobuf::Struct row;
  const std::string json = InFile(AwkwardRow(Format::kJson));
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(json, &row).ok());
  EXPECT_EQ(row.fields().at("name").string_value(),
            "=A1,\"b\"\\\x1b[2J\n\uFFFD");
  EXPECT_EQ(row.fields().at("time_us").number_value(), 8.7);
  EXPECT_EQ(row.fields().at("gain").number_value(), 2);
  EXPECT_TRUE(row.fields().at("miss_reason").has_null_value());
  EXPECT_TRUE(row.fields().at("stored").bool_value());
}

TEST(CtlOutput, NumbersAreExactOrAbsent) {
  const Record record = {{"a", uint64_t{UINT64_MAX}}, {"b", std::nan("")}};
  const auto written = [&](Format format) {
    return InFile(
        [&](Console& out) { RecordWriter(format, record, out).Write(record); });
  };
  EXPECT_EQ(written(Format::kJson),
            "{\"a\":18446744073709551615,\"b\":null}\n");
  EXPECT_EQ(written(Format::kCsv), "a,b\n18446744073709551615,\n");
}

TEST(CtlOutput, CsvDisarmsAFormulaAndStillReadsBack) {
  const std::string csv = InFile(AwkwardRow(Format::kCsv));
  EXPECT_THAT(csv, testing::HasSubstr("\n\"'=A1,"));
  ASSERT_OK_AND_ASSIGN(
      const ProblemList list,
      ParseProblemList(csv, {.other_columns = AnswerFields()}));
  EXPECT_EQ(list.cases.at(0).name, "=A1,\"b\"\\\x1b[2J\n\uFFFD");
  EXPECT_THAT(list.warnings, testing::IsEmpty());
}

TEST(CtlOutput, NoFormatLetsANameSteerATerminal) {
  for (const Format format : {Format::kTable, Format::kJson, Format::kCsv}) {
    const std::string shown = OnTerminal(AwkwardRow(format));
    EXPECT_THAT(shown, testing::HasSubstr("[2J"));
    EXPECT_THAT(shown, testing::Not(testing::HasSubstr("\x1b")));
  }
}

TEST(CtlOutput, WideCharactersTakeTwoColumns) {
  TextTable table("<>", {"NAME", "TIME"});
  table.AddRow({"卷积层", "9 µs"});
  EXPECT_EQ(table.Text(), "  NAME    TIME\n  卷积层  9 µs\n");
  EXPECT_EQ(CutToWidth("a卷积", 4), "a卷");
}

TEST(CtlOutput, ProgressShowsOnlyOnATerminalWhereItFitsAndIsWiped) {
  const auto use = [](Console& out) {
    out.ShowProgress(1, 4, "a label that is too long");
    out.Note("done");
  };
  EXPECT_EQ(InFile(use), "done\n");
  EXPECT_EQ(OnTerminal(use),
            "\r[######                  ] 1/4  a label\x1b[K\r\x1b[Kdone\r\n");
}

}  // namespace
}  // namespace tunerd::ctl
