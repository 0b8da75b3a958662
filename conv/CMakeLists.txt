tunerd_library(conv
  SOURCES list/columns.cc list/csv.cc decision.cc entry_check.cc export.cc
          key.cc list/layer.cc names.cc problem.cc list/problem_list.cc select.cc
          list/values.cc
  DEPS tunerd_base tunerd_proto)
