# All but main(), so that tests can link it.
tunerd_library(ctl
  SOURCES access/batches.cc flags/case_flags.cc commands/clear.cc command.cc output/console.cc flags/cudnn_choice.cc access/daemons.cc
          doctor/doctor.cc doctor/checks.cc doctor/command.cc
          commands/drain.cc commands/dump.cc flags/filter_flags.cc commands/query.cc output/records.cc output/results.cc commands/status.cc access/store.cc
          access/entries.cc flags/request_flags.cc output/tables.cc output/text_table.cc commands/tune.cc
          output/denial_text.cc commands/deny.cc commands/explain.cc output/explanation.cc commands/pin.cc commands/retune.cc
          report/advice.cc report/command.cc report/render_html.cc report/render_text.cc
          report/report.cc
          run/command.cc run/environment.cc run/process.cc run/summary.cc
          commands/export.cc commands/import.cc access/import_target.cc
  DEPS tunerd_remote tunerd_cache tunerd_connection tunerd_conv tunerd_host tunerd_job_log CLI11::CLI11)
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(run/environment.cc PROPERTIES
  COMPILE_DEFINITIONS TUNERD_LIB_FROM_BIN="${lib_from_bin}")

tunerd_program(tunerctl INSTALL SOURCES main.cc DEPS tunerd_ctl)
