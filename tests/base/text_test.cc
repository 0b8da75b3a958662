#include "base/text.h"

#include "conv/list/csv.h"
#include "rapidcheck.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

using std::string_literals::operator""s;

TEST(Text, EachEncodingGivesTheSameUtf8) {
  for (const std::string& bytes : {"3×3\n"s,
                                   "\xEF\xBB\xBF"
                                   "3×3\r\n"s,
                                   "3\xD7"
                                   "3\r"s,
                                   "\xFF\xFE"
                                   "3\0\xD7\0"
                                   "3\0\n\0"s,
                                   "\xFE\xFF\0"
                                   "3\0\xD7\0"
                                   "3\0\n"s,
                                   "3\0\xD7\0"
                                   "3\0\n\0"s,
                                   "\xFF\xFE\0\0"
                                   "3\0\0\0\xD7\0\0\0"
                                   "3\0\0\0\n\0\0\0"s}) {
    EXPECT_EQ(DecodeText(bytes).value_or("failed"), "3×3\n")
        << Printable(bytes);
  }
}

TEST(Text, WideEncodingsNeedNoByteOrderMark) {
  for (const std::string& bytes :
       {"\0a\0\xD7"s, "a\0\0\0\xD7\0\0\0"s, "\0\0\0a\0\0\0\xD7"s}) {
    EXPECT_EQ(DecodeText(bytes).value_or("failed"), "a×") << Printable(bytes);
  }
}

// Detectors that go by letter frequencies misread lists like these.
TEST(Text, OneAccentIsReadWhateverSurroundsIt) {
  const std::string prose =
      "# These are the layers that the team is training in the morning.\n";
  EXPECT_EQ(DecodeText(prose + "entrée").value_or("failed"), prose + "entrée");
  EXPECT_EQ(DecodeText("t\xEAte \x96 2\x92z").value_or("failed"), "tête – 2’z");
}

TEST(Text, WhatIsNotTextIsRefusedWithTheFix) {
  const auto refused = [](const char* words) {
    return Fails(absl::StatusCode::kInvalidArgument, words);
  };
  EXPECT_THAT(DecodeText("PK\3\4sheet"), refused("save the sheet as CSV"));
  EXPECT_THAT(DecodeText("\xFF\xFE"
                         "a\0b"s),
              refused("cut short"));
  EXPECT_THAT(DecodeText("name\na\0b"s), refused("line 2 holds a zero byte"));
}

TEST(Text, MalformedUtf8IsReplacedByteForByte) {
  EXPECT_EQ(ValidUtf8("é€😀\x1b"), "é€😀\x1b");
  EXPECT_EQ(ValidUtf8("a\xFFz"), "a\uFFFDz");
  EXPECT_EQ(ValidUtf8("\xC0\xAF"), "\uFFFD\uFFFD");            // Overlong.
  EXPECT_EQ(ValidUtf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");  // A surrogate.
  EXPECT_EQ(ValidUtf8("\xE2\x82"), "\uFFFD\uFFFD");            // Cut short.
}

TEST(Text, NothingPrintableSteersATerminal) {
  EXPECT_EQ(Printable("é \x1b[2J\r\n\u009b\u2028\x7f"),
            R"(é \x1b[2J\r\n\u009b\u2028\x7f)");
}

TEST(Text, ALongQuotationIsCutBetweenCharacters) {
  const std::string start(59, 'a');
  EXPECT_EQ(Quoted(start + "é"), "'" + start + "é'");
  EXPECT_EQ(Quoted(start + "éé"), "'" + start + "é...'");
}

TEST(Csv, FormulasAreWrittenAsText) {
  EXPECT_EQ(CsvCell("=1+1"), "'=1+1");
  EXPECT_EQ(CsvCell("@x"), "'@x");
  EXPECT_EQ(CsvCell(" -2+3"), "' -2+3");
  EXPECT_EQ(CsvCell("a;=1+1"), "\"a;=1+1\"");
  EXPECT_EQ(CsvCell("conv-1"), "conv-1");
}

TEST(Csv, EveryCellIsReadBack) {
  EXPECT_TRUE(rc::check([] {
    const auto text = rc::gen::container<std::string>(
        rc::gen::elementOf("a1 ,;\t\n\"'=-#()[`"s));
    std::vector<std::string> cells;
    std::string record;
    for (int i = 0; i < 3; ++i) {
      cells.emplace_back(Trimmed(*rc::gen::scale(0.1, text)));
      record += CsvCell(cells.back()) + (i < 2 ? "," : "\n");
    }
    CsvReader reader(record);
    RC_ASSERT(reader.FindRecord());
    RC_ASSERT(reader.Read(',').value() == cells);
    RC_ASSERT(!reader.FindRecord());
  }));
}

}  // namespace
}  // namespace tunerd
