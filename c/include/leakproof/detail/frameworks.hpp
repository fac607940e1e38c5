// Has the workers run only the test that makes the check, in GoogleTest, Catch2 and doctest.

#ifndef LEAKPROOF_DETAIL_FRAMEWORKS_HPP
#define LEAKPROOF_DETAIL_FRAMEWORKS_HPP

#include <leakproof.h>

#include <string>

#ifdef CATCH_TEST_MACROS_HPP_INCLUDED
#include <catch2/interfaces/catch_interfaces_capture.hpp>
#include <catch2/internal/catch_context.hpp>
#endif

namespace leakproof::detail {

// Any source file that has seen a framework sets this for the whole program. So no function here
// differs from file to file.
inline void (*select_test)(leakproof_api*) = nullptr;

inline std::string escaped(const std::string& name, const std::string& special) {
    std::string pattern;
    for (const char c : name) pattern += special.find(c) == std::string::npos ? std::string{c} : std::string{'\\', c};
    return pattern;
}

#ifdef GTEST_TEST
inline void select_google_test(leakproof_api* api) {
    const testing::TestInfo* const test = testing::UnitTest::GetInstance()->current_test_info();
    if (!test) return;
    const std::string name = std::string(test->test_suite_name()) + "." + test->name(), filter = "--gtest_filter=" + name;
    const char* const arguments[] = {filter.c_str(), nullptr};
    leakproof_set_test(api, name.c_str(), arguments, false);
    // The one test that is left would be in the first shard, whichever this is.
    leakproof_set_variable(api, "GTEST_TOTAL_SHARDS", "1");
    leakproof_set_variable(api, "GTEST_SHARD_INDEX", "0");
}

inline const bool has_google_test = (select_test = select_google_test, true);
#endif

#if defined(CATCH_TEST_MACROS_HPP_INCLUDED) || defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED)
inline void select_catch_test(leakproof_api* api) {
    const auto* const capture = Catch::getCurrentMutableContext().getResultCapture();
    if (!capture) return;
    const std::string name = capture->getCurrentTestName(), pattern = escaped(name, "\\,[]~\"-");
    // The program's own arguments may name other tests, and files that it empties when it starts.
    const char* const arguments[] = {pattern.c_str(), nullptr};
    leakproof_set_test(api, name.c_str(), arguments, true);
}

inline const bool has_catch = (select_test = select_catch_test, true);
#endif

#if defined(DOCTEST_VERSION) && DOCTEST_VERSION >= 20409 && !defined(DOCTEST_CONFIG_DISABLE)
inline void select_doctest(leakproof_api* api) {
    const auto* const test = doctest::getContextOptions() ? doctest::getContextOptions()->currentTest : nullptr;
    if (!test) return;
    const std::string filter = "--test-case=" + escaped(test->m_name, "\\,");
    const char* const arguments[] = {filter.c_str(), "--no-skip", nullptr};
    leakproof_set_test(api, test->m_name, arguments, true);
}

inline const bool has_doctest = (select_test = select_doctest, true);
#endif

} // namespace leakproof::detail

#endif
