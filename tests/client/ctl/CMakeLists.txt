tunerd_test(ctl_output SOURCES explanation_test.cc output_test.cc report_test.cc DEPS tunerd_ctl tunerd_test_machine)

tunerd_test(tunerctl
  SOURCES cache_test.cc daemons_test.cc fixture.cc run_test.cc steering_test.cc transfer_test.cc tune_test.cc
  DEPS tunerd_cache tunerd_job_log tunerd_test_daemon
  PROGRAMS tunerctl tunerd-replay-worker)
