// Reading exports, and the checks of what they hold.

#include "conv/export.h"

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "conv/merit.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

constexpr auto kBadExport = absl::StatusCode::kInvalidArgument;

std::string FixtureText(int format) {
  std::stringstream text;
  text << std::ifstream(SourcePath(absl::StrCat("tests/cache/fixtures/export-",
                                                format, ".jsonl")))
              .rdbuf();
  return text.str();
}

absl::StatusOr<std::vector<v1::ExportLine>> LinesIn(const std::string& text) {
  std::istringstream stream(text);
  std::vector<v1::ExportLine> lines;
  RETURN_IF_ERROR(ReadExport(stream, "file", [&](const v1::ExportLine& line) {
    lines.push_back(line);
    return absl::OkStatus();
  }));
  return lines;
}

// The export written anew, or the error.
std::string WrittenAgain(const std::string& text) {
  const auto lines = LinesIn(text);
  if (!lines.ok()) return lines.status().ToString();
  std::string again;
  for (const auto& line : *lines) again += FormatExportLine(line).value();
  return again;
}

TEST(Export, EachFormatOpensWhole) {
  for (int format = 1; format <= kExportFormat; ++format) {
    EXPECT_EQ(WrittenAgain(FixtureText(format)), FixtureText(format));
  }
}

TEST(Export, AnyLineEndsAndBlankLinesGiveTheSame) {
  const std::string text = FixtureText(2);
  for (const char* end : {"\r", "\r\n", "\r\r\n", " \n\n"}) {
    const std::string saved = absl::StrReplaceAll(text, {{"\n", end}});
    EXPECT_EQ(WrittenAgain(saved), text);
    EXPECT_EQ(WrittenAgain("\xEF\xBB\xBF" + (end + saved)), text);
  }
}

TEST(Export, ALineEndCountsOnceWhereverItFalls) {
  for (const char* end : {"\n", "\r", "\r\n"}) {
    // The reader takes 4096 bytes at a time.
    for (size_t length = 4093; length <= 4097; ++length) {
      EXPECT_THAT(LinesIn(absl::StrCat(std::string(length, ' '), end, end,
                                       "{\"tunerd_export\":2}", end, "{")),
                  Fails(kBadExport, "file:4: the line is cut short"));
    }
  }
}

TEST(Export, AFileInUtf16IsNamedAsSuch) {
  std::string utf16 = "\xFF\xFE";
  for (const char c : FixtureText(2)) utf16 += {c, '\0'};
  EXPECT_THAT(LinesIn(utf16), Fails(kBadExport, "in UTF-16"));
}

TEST(Export, OnlyAHeaderOfALaterFormatIsNewer) {
  EXPECT_TRUE(IsNewerExport("{\"tunerd_export\":3,\"new\":1}\nanything"));
  for (const std::string& text : {FixtureText(1), FixtureText(2), {}}) {
    EXPECT_FALSE(IsNewerExport(text));
  }
}

TEST(Export, AFrozenFilePastItsLimitIsRefusedUnread) {
  const TempDir dir;
  const std::string path = dir.Write("frozen", FixtureText(2));
  int lines = 0;
  const auto count = [&](const v1::ExportLine&) {
    ++lines;
    return absl::OkStatus();
  };
  ASSERT_OK(ReadFrozenFile(path, count));
  ASSERT_EQ(lines, 8);
  std::filesystem::resize_file(path, kMaxFrozenBytes + 1);
  EXPECT_THAT(ReadFrozenFile(path, count),
              Fails(kBadExport, "a frozen file may hold at most 128"));
  EXPECT_EQ(lines, 8);
}

class ExportChecks : public testing::Test {
 protected:
  template <typename Edit>
  absl::Status EntryAfter(Edit edit) const {
    v1::ExportLine line = lines_[1];
    edit(*line.mutable_entry());
    return CheckExportLine(line);
  }

  template <typename Edit>
  absl::Status PinAfter(Edit edit) const {
    v1::ExportLine line = lines_[5];
    edit(*line.mutable_pin());
    return CheckExportLine(line);
  }

  const std::vector<v1::ExportLine> lines_ = LinesIn(FixtureText(2)).value();
  const v1::Candidate plain_ = lines_[1].entry().ranking(0);
  const v1::Candidate rewrite_ = lines_[1].entry().rewrites(0);
};

TEST_F(ExportChecks, EveryTimingMustHoldATimeThatAKernelTakes) {
  for (const char* text :
       {"", "samples: 3 host_us: 20", "time_us: 1e-300", "time_us: 1e300"}) {
    const auto spoil = [&](v1::Candidate* candidate) {
      *candidate->mutable_timing() = Parse<v1::Timing>(text);
    };
    EXPECT_THAT(EntryAfter([&](auto& e) { spoil(e.mutable_ranking(1)); }),
                Fails(kBadExport, "ranking[1].timing.time_us"));
    EXPECT_THAT(EntryAfter([&](auto& e) { spoil(e.mutable_baseline()); }),
                Fails(kBadExport, "baseline.timing.time_us"));
    EXPECT_THAT(EntryAfter([&](auto& e) { spoil(e.mutable_rewrites(0)); }),
                Fails(kBadExport, "rewrites[0].timing.time_us"));
    EXPECT_THAT(PinAfter([&](auto& p) { spoil(p.mutable_candidate()); }),
                Fails(kBadExport, "candidate.timing.time_us"));
    EXPECT_THAT(PinAfter([&](auto& p) { spoil(p.mutable_rewrite()); }),
                Fails(kBadExport, "rewrite.timing.time_us"));
  }
  // The heuristic's pick may not have run.
  EXPECT_OK(EntryAfter([](auto& e) { e.mutable_baseline()->clear_timing(); }));
}

TEST_F(ExportChecks, APlanNamesItsTensorsAndAKernelOrRewriteOfItsEntry) {
  v1::ExportLine line = lines_[1];
  v1::Plan& plan = *line.add_plans() = lines_[3].plans(0);
  *plan.mutable_choice() = rewrite_.choice();
  EXPECT_OK(CheckExportLine(line));
  plan.mutable_uids()->Clear();
  EXPECT_THAT(CheckExportLine(line), Fails(kBadExport, "plans: uids"));
  *plan.mutable_choice() = line.entry().rewrite_failures(0).choice();
  EXPECT_THAT(CheckExportLine(line), Fails(kBadExport, "plans: choice"));
}

TEST_F(ExportChecks, ARewriteIsRefusedWhereAPlainKernelBelongs) {
  const auto refused = [](const std::string& field) {
    return Fails(kBadExport, field + ".choice: must be a plain kernel");
  };
  EXPECT_THAT(EntryAfter([&](auto& e) { *e.add_ranking() = rewrite_; }),
              refused("ranking[3]"));
  EXPECT_THAT(EntryAfter([&](auto& e) { *e.mutable_baseline() = rewrite_; }),
              refused("baseline"));
  EXPECT_THAT(
      EntryAfter([](auto& e) { *e.add_failures() = e.rewrite_failures(0); }),
      refused("failures[0]"));
  EXPECT_THAT(PinAfter([&](auto& p) { *p.mutable_candidate() = rewrite_; }),
              refused("candidate"));
}

TEST_F(ExportChecks, APlainKernelIsRefusedWhereARewriteBelongs) {
  const auto refused = [](const std::string& field) {
    return Fails(kBadExport, field + ".choice: must be a rewrite");
  };
  EXPECT_THAT(EntryAfter([&](auto& e) { *e.add_rewrites() = plain_; }),
              refused("rewrites[1]"));
  EXPECT_THAT(EntryAfter([&](auto& e) {
                *e.add_rewrite_failures()->mutable_choice() = plain_.choice();
              }),
              refused("rewrite_failures[1]"));
  EXPECT_THAT(PinAfter([&](auto& p) { *p.mutable_rewrite() = plain_; }),
              refused("rewrite"));
}

TEST_F(ExportChecks, ARewritePassesTheChecksOfAPlainKernel) {
  EXPECT_THAT(EntryAfter([](auto& e) { e.mutable_rewrites(0)->clear_check(); }),
              Fails(kBadExport, "rewrites[0].check"));
  EXPECT_THAT(PinAfter([](auto& p) { p.mutable_rewrite()->clear_check(); }),
              Fails(kBadExport, "rewrite.check"));
  EXPECT_THAT(EntryAfter([&](auto& e) { *e.add_rewrites() = rewrite_; }),
              Fails(kBadExport, "rewrites[1].choice: is ranked twice"));
  EXPECT_THAT(EntryAfter([&](auto& e) {
                *e.mutable_rewrite_failures(0)->mutable_choice() =
                    rewrite_.choice();
              }),
              Fails(kBadExport, "rewrites[0].choice: is ranked twice, or has"));
  EXPECT_THAT(EntryAfter([](auto& e) { e.clear_ranking(); }),
              Fails(kBadExport, "rewrites: need a plain kernel"));
}

TEST_F(ExportChecks, ARewriteMustBeWellFormedAndSuitItsProblem) {
  const std::pair<const char*, const char*> faults[] = {
      {"recipe {axes {}}", "another number of axes"},
      {"recipe {merge: 2}", "must divide the groups"},
      {"recipe {merge: -1}", "must divide the groups"},
      {"recipe {layout: LAYOUT_STRIDED}", "the inner layout"},
      {"recipe {y_multiple: 257}", "a multiple of 1 to 256"},
      {"recipe {flatten: true}", "only a 3D problem"},
      {"engine {index: -1}", "must not be negative"},
      {"engine {knobs {type: 1}}", "the types must ascend"}};
  const auto rewrite_of = [](v1::Entry& entry) {
    return entry.mutable_rewrites(0)->mutable_choice()->mutable_rewrite();
  };
  for (const auto& fault : faults) {
    EXPECT_THAT(EntryAfter([&](auto& e) {
                  rewrite_of(e)->MergeFrom(Parse<v1::Rewrite>(fault.first));
                }),
                Fails(kBadExport, fault.second));
  }
  EXPECT_THAT(EntryAfter([&](auto& e) {
                rewrite_of(e)->mutable_recipe()->mutable_axes(1)->clear_fold();
              }),
              Fails(kBadExport, "has no fold"));
  EXPECT_THAT(EntryAfter([&](auto& e) { rewrite_of(e)->clear_engine(); }),
              Fails(kBadExport, "rewrite.engine: is required"));

  v1::ExportLine legacy = lines_[4];
  *legacy.mutable_entry()->add_rewrites() = rewrite_;
  EXPECT_THAT(CheckExportLine(legacy), Fails(kBadExport, "for the graph API"));
}

TEST(Merit, ARewriteOutweighsADeepSearchOfThePlainKernelsAlone) {
  const auto entry = [](const std::string& rest) {
    return Parse<v1::Entry>("ranking {} " + rest);
  };
  const v1::Entry searched =
      entry("effort: EFFORT_QUICK rewrites_searched: true");
  EXPECT_TRUE(BetterMeasured(searched, entry("effort: EFFORT_QUICK")));
  EXPECT_FALSE(BetterMeasured(entry("effort: EFFORT_QUICK"), searched));
  EXPECT_FALSE(BetterMeasured(searched, searched));
  EXPECT_TRUE(BetterMeasured(entry("effort: EFFORT_DEEP"), searched));
  const v1::Entry rewritten =
      entry("effort: EFFORT_QUICK rewrites_searched: true rewrites {}");
  EXPECT_TRUE(BetterMeasured(rewritten, entry("effort: EFFORT_DEEP")));
  EXPECT_TRUE(BetterMeasured(
      entry("effort: EFFORT_DEEP rewrites_searched: true"), rewritten));
}

}  // namespace
}  // namespace tunerd
