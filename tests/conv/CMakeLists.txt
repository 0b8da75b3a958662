tunerd_test(problem_list SOURCES layer_test.cc problem_list_test.cc text_test.cc units_test.cc
            DEPS rapidcheck)
tunerd_test(conv SOURCES key_select_test.cc problem_test.cc DEPS rapidcheck)
