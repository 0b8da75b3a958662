// The fuzz targets. Each states what must hold for any input with GoogleTest's
// assertions, and runs both in fuzz_test and under libFuzzer.
#pragma once

#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "tests/support/support.h"
#include "tunerd/v1/entry.pb.h"

namespace tunerd::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string name;
  // False if the product refused `input`, which it must not do with a seed.
  bool (*run)(const std::string& input);
  // Inputs to start from.
  Seeds (*seeds)();

  friend std::ostream& operator<<(std::ostream& out, const Target& target) {
    return out << target.name;
  }
};

std::vector<Target> RequestTargets();
std::vector<Target> TextTargets();
std::vector<Target> FileTargets();
std::vector<Target> AllTargets();

// One change to `input`. Most put an extreme value in place of a number.
std::string Mutated(std::string input, std::mt19937& random);

// Reads wire bytes or the text format, whose numbers are easier to mutate.
// Either way `message` is one that could have come over the wire.
bool Decode(const std::string& input, google::protobuf::Message& message);

// Each text, and its wire bytes.
template <typename Message>
Seeds InBothForms(const Seeds& texts) {
  Seeds seeds = texts;
  for (const std::string& text : texts) {
    seeds.push_back(Parse<Message>(text).SerializeAsString());
  }
  return seeds;
}

// Bad input is InvalidArgument, in words that are safe to print. Returns false.
bool ExpectRefusal(const absl::Status& status);

// What all code below the RPC handlers relies on.
void ExpectCanonical(const v1::Problem& problem);

// A folder that lasts as long as the process.
const TempDir& Scratch();

// The path of a recording: a legacy and a graph sweep of SampleProblem on the
// GPU model.
const std::string& SampleRecording();

// The entry that the graph sweep gave.
const v1::Entry& SampleEntry();

}  // namespace tunerd::fuzz
