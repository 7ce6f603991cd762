#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include "support.h"

std::string onnxsmith::testing::tests_folder() { return ONNXSMITH_TESTS_FOLDER; }
