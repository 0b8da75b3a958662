tunerd_library(conv
  SOURCES columns.cc csv.cc decision.cc entry_check.cc export.cc
          key.cc layer.cc names.cc problem.cc problem_list.cc select.cc
          text.cc units.cc values.cc
  DEPS tunerd_base tunerd_proto)
