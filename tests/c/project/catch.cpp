#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#endif

#include "declare.hpp"

TEST_CASE("the engine comes first") { note_a_visit(); }

TEST_CASE("the engine, with [all] its \"calls\", is leak-free") {
    const leakproof::Report report = check_the_engine();
    INFO(report);
    CHECK(report.clean());
}

TEST_CASE("each section has its own check") {
    SECTION("tidy") { leakproof::assert_no_leaks([] { return Tensor(8); }); }
    SECTION("leaking") {
        CHECK_THROWS_AS(leakproof::assert_no_leaks([] { return new Tensor(8); }), leakproof::NotClean);
    }
}
