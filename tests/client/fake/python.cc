// Loads a framework as Python does, in a local scope, and has it run the steps:
//   fake_python [--enable SHIM] FRAMEWORK STEP...
// --enable first loads the shim as tunerd.enable() does.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

int main(int argc, char** argv) {
  int next = 1;
  if (argc > 2 && std::strcmp(argv[1], "--enable") == 0) {
    dlopen(argv[2], RTLD_NOW | RTLD_GLOBAL);
    next = 3;
  }
  void* framework = next < argc ? dlopen(argv[next], RTLD_NOW) : nullptr;
  if (framework == nullptr) {
    std::fprintf(stderr, "no framework: %s\n", dlerror());
    return 2;
  }
  const auto run =
      reinterpret_cast<void (*)(const char*)>(dlsym(framework, "RunStep"));
  while (++next < argc) run(argv[next]);
}
