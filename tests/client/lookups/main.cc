// Prints the results of lookups, as words such as "next_puts=libc.so.6":
//   lookups PLUGIN                 those that the shim must leave alone
//   lookups PLUGIN CUDNN NAME...   also those of each NAME in that cuDNN
#include <cudnn.h>
#include <dlfcn.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

extern "C" void PrintChain() {
  std::printf("main,");
  reinterpret_cast<decltype(&PrintChain)>(dlsym(RTLD_NEXT, "PrintChain"))();
}

namespace {

const char* FileName(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

// Prints the library that holds the result, or else the library that dlerror
// blames. "!" marks an error that is left over, or a changed errno.
void PrintLookup(const char* label, void* handle, const char* name) {
  dlopen("a stale error", RTLD_LAZY);
  errno = EDOM;
  void* found = dlsym(handle, name);
  const bool kept_errno = errno == EDOM;
  char* error = dlerror();
  Dl_info info = {};
  if (found == nullptr && error != nullptr) {
    *strchrnul(error, ':') = '\0';
    std::printf("%s=not-in-%s ", label, FileName(error));
  } else if (dladdr(found, &info) != 0) {
    std::printf("%s=%s%s ", label, FileName(info.dli_fname),
                error != nullptr || !kept_errno ? "!" : "");
  }
}

void* found_before_constructors = nullptr;
[[gnu::used, gnu::section(".preinit_array")]] void (*const kEarly)() = [] {
  found_before_constructors = dlsym(RTLD_NEXT, "puts");
};

// cuDNN hands these calls to one of its parts, which it finds with dlsym.
bool MakesADescriptor(void* cudnn) {
  const auto create = reinterpret_cast<decltype(&cudnnBackendCreateDescriptor)>(
      dlsym(cudnn, "cudnnBackendCreateDescriptor"));
  const auto finalize = reinterpret_cast<decltype(&cudnnBackendFinalize)>(
      dlsym(cudnn, "cudnnBackendFinalize"));
  void* tensor = nullptr;
  return create(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &tensor) ==
             CUDNN_STATUS_SUCCESS &&
         CUDNN_STATUS_CATEGORY(finalize(tensor)) == CUDNN_STATUS_BAD_PARAM;
}

}  // namespace

int main(int argc, char** argv) {
  void* plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (plugin == nullptr) return 2;
  if (argc > 2) {
    void* cudnn = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
    if (cudnn == nullptr) return 2;
    for (int i = 3; i < argc; ++i) PrintLookup(argv[i], cudnn, argv[i]);
    std::printf("works=%d ", MakesADescriptor(cudnn));
    PrintLookup("part", dlopen("libcudnn_graph.so.9", RTLD_LAZY | RTLD_NOLOAD),
                "cudnnBackendFinalize");
  }

  std::printf("chain=");
  PrintChain();
  std::printf(" early=%d finds_itself=%d ",
              found_before_constructors == dlsym(RTLD_NEXT, "puts"),
              reinterpret_cast<bool (*)()>(dlsym(plugin, "FindsItself"))());
  PrintLookup("next", RTLD_NEXT, "getppid");
  PrintLookup("default", RTLD_DEFAULT, "PrintChain");
  PrintLookup("out_of_scope", RTLD_DEFAULT, "FindsItself");
  PrintLookup("empty", RTLD_NEXT, "");
  PrintLookup("namesake", plugin, "cudnnBackendFinalize");
  PrintLookup("no_namesake", plugin, "cudnnBackendExecute");
  std::puts("");
}
