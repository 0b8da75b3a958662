# Installs the files that no target builds. scripts/package makes the packages
# from the installation.

set(deploy ${PROJECT_SOURCE_DIR}/deploy)
set(data ${CMAKE_INSTALL_DATADIR}/tunerd)

# systemd looks in lib/, whatever the folder of libraries is called.
install(DIRECTORY ${deploy}/systemd/ DESTINATION lib/systemd/system
        FILES_MATCHING PATTERN tunerd*)
install(FILES ${deploy}/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME tunerd.conf)
install(PROGRAMS ${deploy}/tunerd-gpus TYPE BIN)
# Not into /etc, where it would replace the owner's settings.
install(FILES ${deploy}/tunerd.conf DESTINATION ${data})
install(DIRECTORY examples/ DESTINATION ${data}/examples
        FILES_MATCHING PATTERN *.csv PATTERN *.replay PATTERN *.cc)
install(DIRECTORY docs/ TYPE DOC)

find_program(PYTHON3 python3)
find_program(HELP2MAN help2man)
if(PYTHON3 AND HELP2MAN)
  set(manual ${PROJECT_BINARY_DIR}/manual)
  install(CODE "
    file(REMOVE_RECURSE [[${manual}]])
    execute_process(COMMAND [[${PYTHON3}]] -B [[${deploy}/manual/generate.py]]
                            [[${CMAKE_RUNTIME_OUTPUT_DIRECTORY}]] [[${manual}]]
                    COMMAND_ERROR_IS_FATAL ANY)")
  install(DIRECTORY ${manual}/ TYPE DATA)
else()
  install(CODE [[message(STATUS "Skipping manual pages and completion: they need python3 and help2man")]])
endif()
