// A libcudnn_graph.so.9 that reads its two versions from the file "versions"
// beside it, so that copies in different folders are different releases.
#include <dlfcn.h>

#include <cstddef>
#include <filesystem>
#include <fstream>

namespace {

size_t ReadNumber(int position) {
  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&ReadNumber), &self);
  std::ifstream file(
      std::filesystem::path(self.dli_fname).replace_filename("versions"));
  size_t number = 0;
  for (int i = 0; i <= position; ++i) file >> number;
  return number;
}

}  // namespace

extern "C" size_t cudnnGetVersion() { return ReadNumber(0); }
extern "C" size_t cudnnGetCudartVersion() { return ReadNumber(1); }
