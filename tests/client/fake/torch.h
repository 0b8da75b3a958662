// A framework that makes the calls which PyTorch makes, through cuDNN's front
// end, for an f32 convolution of BATCHx64x28x28 with 64 filters of 3x3.
//
// A step is words, such as "pass=wgrad batch=4 benchmark", and prints one line
// of the same form. Both are listed where they are read and written.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>

namespace tunerd {

struct Words : std::map<std::string, std::string> {
  explicit Words(const std::string& line = "") {
    for (size_t start = 0, end = 0; start < line.size(); start = end + 1) {
      end = std::min(line.find(' ', start), line.size());
      const std::string word = line.substr(start, end - start);
      const size_t equals = std::min(word.find('='), word.size());
      emplace(word.substr(0, equals),
              word.substr(std::min(equals + 1, word.size())));
    }
  }

  int64_t Number(const std::string& name, int64_t otherwise = 0) const {
    return contains(name) ? std::stoll(at(name)) : otherwise;
  }
  bool Is(const std::string& name, const std::string& value) const {
    return contains(name) && at(name) == value;
  }
};

inline void ThrowUnlessSuccess(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) {
    throw std::runtime_error("cuDNN status " + std::to_string(status));
  }
}

void ConvolveByGraph(cudnnHandle_t handle, const Words& step, Words& report);
void SearchByLegacyApi(cudnnHandle_t handle, const Words& step, Words& report);

}  // namespace tunerd
