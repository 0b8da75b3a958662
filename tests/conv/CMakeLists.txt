tunerd_test(export SOURCES export_test.cc DEPS tunerd_conv)
tunerd_test(problem_list SOURCES list/layer_test.cc list/problem_list_test.cc DEPS rapidcheck)
tunerd_test(conv SOURCES decision_test.cc key_select_test.cc nearest_test.cc problem_test.cc DEPS rapidcheck)
