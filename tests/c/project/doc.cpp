#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include "declare.hpp"

TEST_CASE("the engine comes first") { note_a_visit(); }

TEST_CASE("the engine, with all its calls, is leak-free") {
    const leakproof::Report report = check_the_engine();
    CHECK_MESSAGE(report.clean(), report);
}
