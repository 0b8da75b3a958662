tunerd_test(problem_list SOURCES layer_test.cc problem_list_test.cc text_test.cc units_test.cc
            DEPS rapidcheck)
