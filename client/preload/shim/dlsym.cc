// Sanitizer runtimes and malloc hooks call dlsym while they start, before any
// constructor has run. So this file is built without sanitizers, takes no lock
// and allocates nothing. It avoids strncmp and std::atomic as well: sanitizers
// intercept the first, and another file may hold the code of the second.
#include "client/preload/shim/dlsym.h"

#include "client/preload/shim/cudnn_lookup.h"

namespace tunerd::preload {

Dlsym NextDlsym() {
  static Dlsym cached = nullptr;
  Dlsym next = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (next == nullptr) {
    next = reinterpret_cast<Dlsym>(LibcDlsym()(RTLD_NEXT, "dlsym"));
    __atomic_store_n(&cached, next, __ATOMIC_RELAXED);
  }
  return next;
}

// The function that is to make the lookup. RTLD_DEFAULT and RTLD_NEXT find the
// shim's replacements by themselves, wherever they should.
extern "C" [[gnu::used, gnu::visibility("hidden")]] Dlsym tunerd_choose_dlsym(
    void* handle, const char* name) {
  const bool may_be_replaced =
      handle != RTLD_DEFAULT && handle != RTLD_NEXT && name[0] == 'c' &&
      name[1] == 'u' && name[2] == 'd' && name[3] == 'n' && IsReplaced(name);
  return may_be_replaced ? LookUpReplaced : NextDlsym();
}

}  // namespace tunerd::preload

// glibc decides what RTLD_NEXT and RTLD_DEFAULT mean from dlsym's return
// address. So dlsym must jump to the chosen function, with the arguments and
// the return address as they came. GCC 12 cannot promise that in C++.
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, %function
  .p2align 4
dlsym:
  .cfi_startproc
)"
#if defined(__x86_64__)
    R"(
  endbr64
  push %rdi
  .cfi_adjust_cfa_offset 8
  push %rsi
  .cfi_adjust_cfa_offset 8
  push %rsi  # Again, to align the stack.
  .cfi_adjust_cfa_offset 8
  call tunerd_choose_dlsym
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rdi
  .cfi_adjust_cfa_offset -8
  jmp *%rax
)"
#elif defined(__aarch64__)
    R"(
  hint 34  // bti c
  stp x29, x30, [sp, -32]!
  .cfi_def_cfa_offset 32
  .cfi_offset 29, -32
  .cfi_offset 30, -24
  mov x29, sp
  stp x0, x1, [sp, 16]
  bl tunerd_choose_dlsym
  mov x16, x0  // Only x16 and x17 may jump to a function's "bti c".
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 32
  .cfi_def_cfa_offset 0
  .cfi_restore 29
  .cfi_restore 30
  br x16
)"
#else
#error "cuDNN 9 exists only for x86-64 and AArch64"
#endif
    R"(
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
