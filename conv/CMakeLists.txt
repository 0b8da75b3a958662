tunerd_library(conv
  SOURCES choice.cc decision.cc entry_check.cc export.cc key.cc names.cc problem.cc
          nearest.cc recipe.cc savings.cc select.cc
          list/columns.cc list/csv.cc list/layer.cc list/problem_list.cc list/values.cc
  DEPS tunerd_base tunerd_proto)
