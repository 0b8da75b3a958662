tunerd_test(ctl_output
  SOURCES flags/denial_text_test.cc output/explanation_test.cc output/output_test.cc
          report/report_test.cc
  DEPS tunerd_ctl tunerd_test_machine)

tunerd_test(tunerctl
  SOURCES commands/cache_test.cc commands/daemons_test.cc commands/interruption_test.cc
          commands/lifecycle_test.cc commands/nearest_test.cc commands/rewrites_test.cc
          commands/steering_test.cc commands/transfer_test.cc commands/tune_test.cc
          fixture.cc
          run/advice_test.cc run/deferred_sweeps_test.cc run/run_test.cc run/savings_test.cc
  DEPS tunerd_cache tunerd_ctl tunerd_job tunerd_test_daemon
  PROGRAMS tunerctl tunerd-replay-worker)
