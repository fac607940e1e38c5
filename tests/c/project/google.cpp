#include <gtest/gtest.h>

#include "declare.hpp"

TEST(Engine, ComesFirst) { note_a_visit(); }

TEST(Engine, DoesNotLeak) {
    const leakproof::Report report = check_the_engine();
    EXPECT_TRUE(report.clean()) << report;
}

// Each instance makes the same declaration at the same place.
struct Blocks : testing::TestWithParam<int> {};

TEST_P(Blocks, LeakTheirOwnSize) {
    leakproof::Api api;
    api.op("lose", [] { [[maybe_unused]] void* volatile block = std::malloc(GetParam()); });
    const auto findings = api.cases(0).save(false).check().findings();
    ASSERT_EQ(findings.size(), 1u);
    EXPECT_EQ(findings[0].per_lap, GetParam());
}

INSTANTIATE_TEST_SUITE_P(Two, Blocks, testing::Values(100, 200));
