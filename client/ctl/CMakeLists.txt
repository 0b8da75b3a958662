# All but main(), so that tests can link it.
tunerd_library(ctl
  SOURCES batches.cc case_flags.cc clear.cc command.cc console.cc cudnn_choice.cc daemons.cc
          doctor.cc doctor_checks.cc doctor_command.cc
          drain.cc dump.cc filter_flags.cc query.cc records.cc results.cc status.cc store.cc
          entries.cc request_flags.cc tables.cc text_table.cc tune.cc
          denial_text.cc deny.cc explain.cc explanation.cc pin.cc retune.cc
          report/advice.cc report/command.cc report/render_html.cc report/render_text.cc
          report/report.cc
          run.cc run_environment.cc run_process.cc run_summary.cc
          export.cc import.cc import_target.cc
  DEPS tunerd_remote tunerd_cache tunerd_connection tunerd_conv tunerd_host tunerd_job_log CLI11::CLI11)
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(run_environment.cc PROPERTIES
  COMPILE_DEFINITIONS TUNERD_LIB_FROM_BIN="${lib_from_bin}")

tunerd_program(tunerctl INSTALL SOURCES main.cc DEPS tunerd_ctl)
