#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace tunerd::ctl {

// The part of tunerctl's command line that belongs to the job of `run`.
struct JobWords {
  size_t own_words;  // How many words come before it.
  std::vector<std::string> job;
  bool lacks_dashes = false;  // The job does not follow "--".
};

// `words` begins with the program's name. For any other command than `run`, all
// of them are tunerctl's own.
JobWords FindJobWords(const std::vector<std::string>& words);

}  // namespace tunerd::ctl
