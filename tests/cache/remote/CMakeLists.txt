tunerd_library(test_redis SOURCES redis.cc DEPS tunerd_test_machine)

tunerd_test(tier SOURCES tier_faults_test.cc tier_test.cc DEPS tunerd_remote tunerd_test_redis)
