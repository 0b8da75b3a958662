tunerd_library(fuzz_targets
  SOURCES files.cc requests.cc targets.cc texts.cc
  DEPS tunerd_ctl tunerd_fake_gpu tunerd_job tunerd_remote tunerd_server
       tunerd_test_support)

tunerd_test(fuzz SOURCES fuzz_test.cc DEPS tunerd_fuzz_targets)

if(TUNERD_SANITIZE MATCHES fuzzer)
  tunerd_program(fuzzer SOURCES fuzzer.cc DEPS tunerd_fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
