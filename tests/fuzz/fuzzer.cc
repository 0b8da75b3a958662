// libFuzzer's entry points, for scripts/fuzz.
//
//   fuzzer                                  lists the targets
//   fuzzer --NAME FOLDER [-OPTION...]       adds the seeds to FOLDER, and
//   fuzzes fuzzer --NAME FILE                      runs one input again
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets.h"

namespace {

tunerd::fuzz::Target chosen;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const tunerd::fuzz::Target& target : tunerd::fuzz::AllTargets()) {
    if (*argc == 1) std::cout << target.name << "\n";
    if (*argc > 2 && (*argv)[1] == "--" + target.name) chosen = target;
  }
  if (chosen.run == nullptr) std::exit(*argc == 1 ? 0 : 2);
  const std::filesystem::path corpus = (*argv)[2];
  if (std::filesystem::is_directory(corpus)) {
    int number = 0;
    for (const std::string& seed : chosen.seeds()) {
      std::ofstream(corpus / absl::StrCat("seed-", ++number)) << seed;
    }
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  std::mt19937 random(seed);
  if (random() % 2 == 0) return LLVMFuzzerMutate(data, size, max_size);
  char* text = reinterpret_cast<char*>(data);
  return tunerd::fuzz::Mutated({text, size}, random).copy(text, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen.run({reinterpret_cast<const char*>(data), size});
  if (testing::Test::HasFailure()) std::abort();
  return 0;
}
// NOLINTEND(readability-identifier-naming)
