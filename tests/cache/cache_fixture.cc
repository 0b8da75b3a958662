#include "tests/cache/cache_fixture.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/proto_time.h"
#include "cache/sqlite/connection.h"

namespace tunerd {

v1::Key BatchKey(int64_t batch, v1::Api api) {
  auto key = Parse<v1::Key>(R"pb(
    device { name: "NVIDIA H200" compute_capability: 90 sm_count: 132 }
    cudnn { version: 91900 cuda_major: 13 })pb");
  *key.mutable_problem() = SampleProblem(batch, api);
  return key;
}

v1::Entry BatchEntry(int64_t batch, v1::Api api) {
  auto entry = Parse<v1::Entry>(R"pb(
    ranking {
      choice {
        engine {
          index: 28
          knobs { type: 2 value: 3 }
        }
        compute_type: DATA_TYPE_F32
      }
      timing { time_us: 12.5 samples: 9 }
      workspace_bytes: 4096
      check { samples: 64 }
    }
    effort: EFFORT_QUICK)pb");
  if (api == v1::API_LEGACY) {
    *entry.mutable_ranking(0)->mutable_choice()->mutable_algorithm() =
        Parse<v1::Algorithm>("id: 1 math_type: MATH_TYPE_FMA");
  }
  *entry.mutable_key() = BatchKey(batch, api);
  *entry.mutable_measured_at() = ToProto(FakeClock().Now());
  return entry;
}

std::vector<v1::Entry> BatchEntries(int64_t first, int64_t last) {
  std::vector<v1::Entry> entries;
  for (int64_t batch = first; batch <= last; ++batch) {
    entries.push_back(BatchEntry(batch));
  }
  return entries;
}

v1::Pin PinOf(const v1::Entry& entry) {
  v1::Pin pin;
  *pin.mutable_key() = entry.key();
  *pin.mutable_candidate() = entry.ranking(0);
  pin.set_reason("for a repeatable run");
  return pin;
}

v1::Plan PlanOf(const std::string& json) {
  auto plan = Parse<v1::Plan>(R"pb(
    choice { engine { index: 28 } }
    uids { x: 120 w: 119 y: 121 })pb");
  plan.set_json(json);
  return plan;
}

v1::Denial DenialOf(int64_t kernel, v1::Pass pass) {
  auto denial = Parse<v1::Denial>("api: API_GRAPH reason: 'gave NaNs'");
  denial.set_pass(pass);
  denial.set_kernel(kernel);
  return denial;
}

std::vector<int64_t> ListedBatches(Cache& cache, const v1::Filter& filter) {
  std::vector<int64_t> batches;
  int64_t cursor = 0;
  do {
    const absl::StatusOr<Cache::Page> page = cache.List(filter, cursor, 100);
    EXPECT_OK(page);
    if (!page.ok()) break;
    for (const v1::Entry& entry : page->entries) {
      batches.push_back(entry.key().problem().x().dims(0));
    }
    cursor = page->next;
  } while (cursor != 0);
  return batches;
}

std::vector<std::string> RunSql(const std::string& path,
                                const std::string& statement) {
  std::vector<std::string> texts;
  auto db = sql::Connection::Open(path, sql::Connection::Mode::kCreate);
  EXPECT_OK(db);
  if (!db.ok()) return texts;
  sql::Rows rows = db->Query(statement);
  while (rows.Next()) texts.emplace_back(rows.Bytes(0));
  EXPECT_OK(rows.status()) << statement;
  return texts;
}

std::string FileBytes(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file) << path;
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void OverwriteBytes(const std::string& path, int64_t offset,
                    const std::string& bytes) {
  std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
  EXPECT_TRUE(file.seekp(offset) << bytes) << path;
}

void RuinTable(const std::string& path, const std::string& table) {
  const std::vector<std::string> offset =
      RunSql(path,
             "SELECT (rootpage - 1) * page_size FROM sqlite_schema,"
             " pragma_page_size WHERE name = '" +
                 table + "'");
  ASSERT_EQ(offset.size(), 1U);
  OverwriteBytes(path, std::stoll(offset[0]), std::string(512, 'x'));
}

std::vector<std::string> FileNames(const std::string& folder) {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    names.push_back(file.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::unique_ptr<Cache>> CacheFileTest::Open(Access access) {
  Cache::Options options = options_;
  options.access = access;
  return Cache::Open(path_, options);
}

void CacheFileTest::Fill(int count) {
  ASSERT_OK_AND_ASSIGN(const auto cache, Open());
  ASSERT_OK(cache->PutAll(BatchEntries(1, count)));
}

}  // namespace tunerd
