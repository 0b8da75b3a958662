# Release 2.8 calls itself 2.6 here.
# Release 2.8 gives its version as 2.6, which is that of its interface.
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc>=2.6)

# Everything but main(), so that tests can link it. Code includes only what is
# above it here; the last four folders also do not include each other.
#
#   output/    Writes results for people or scripts
#   flags/     Parses the flags that several commands share
#   access/    Reaches a daemon or a cache file
#   command.h  Says what a command is
#   commands/  Holds the commands that fit in one file
#   doctor/    Is `tunerctl doctor`
#   report/    Is `tunerctl report`
#   run/       Is `tunerctl run`
tunerd_library(ctl
  SOURCES output/console.cc output/explanation.cc output/records.cc output/results.cc
          output/tables.cc output/text_table.cc
          flags/case_flags.cc flags/cudnn_choice.cc flags/denial_text.cc flags/filter_flags.cc
          flags/flags.cc flags/globals.cc flags/request_flags.cc
          access/batches.cc access/cache_access.cc access/daemons.cc access/entries.cc
          command.cc
          commands/clear.cc commands/deny.cc commands/drain.cc commands/dump.cc
          commands/explain.cc commands/export.cc commands/import.cc commands/logs.cc
          commands/pin.cc commands/query.cc commands/retune.cc commands/savings.cc
          commands/status.cc commands/stop.cc commands/tune.cc
          doctor/checks.cc doctor/command.cc doctor/doctor.cc
          report/advice.cc report/command.cc report/render.cc report/render_html.cc
          report/render_records.cc report/render_text.cc report/report.cc
          run/advice.cc run/command.cc run/deferred_sweeps.cc run/environment.cc
          run/job_words.cc run/process.cc run/route.cc run/savings_reporter.cc run/shapes.cc
          run/summary.cc
  DEPS tunerd_remote tunerd_cache tunerd_connection tunerd_conv tunerd_host tunerd_job CLI11::CLI11)
target_link_libraries(tunerd_ctl PRIVATE PkgConfig::RAPIDJSON PkgConfig::UTF8PROC)
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(run/environment.cc PROPERTIES
  COMPILE_DEFINITIONS TUNERD_LIB_FROM_BIN="${lib_from_bin}")

tunerd_program(tunerctl INSTALL SOURCES main.cc DEPS tunerd_ctl)
