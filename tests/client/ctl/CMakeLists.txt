tunerd_test(ctl_output SOURCES output_test.cc DEPS tunerd_ctl tunerd_test_machine)

tunerd_test(tunerctl
  SOURCES cache_test.cc daemons_test.cc fixture.cc tune_test.cc
  DEPS tunerd_cache tunerd_test_daemon
  PROGRAMS tunerctl tunerd-replay-worker)
