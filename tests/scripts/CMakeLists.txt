add_test(NAME Scripts.CheckLayers COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/check_layers_test.py)
