// The result of a check, in C++.

#ifndef LEAKPROOF_REPORT_HPP
#define LEAKPROOF_REPORT_HPP

#include <leakproof.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace leakproof {

enum class Outcome {
    clean = LEAKPROOF_CLEAN,
    findings = LEAKPROOF_FINDINGS,
    error = LEAKPROOF_ERROR,
    inconclusive = LEAKPROOF_INCONCLUSIVE,
};

// One fault, with the minimal trace that shows it. The fields are those of `leakproof_finding`.
struct Finding {
    std::string kind, resource;
    double per_lap;
    std::string trace, text;
};

// What `assert_clean` throws. Its `what()` is the report.
struct NotClean : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class Report {
public:
    // Becomes the owner.
    explicit Report(leakproof_report* report) : report_(report, leakproof_report_free) {}

    Outcome outcome() const { return static_cast<Outcome>(report_->outcome); }
    bool clean() const { return outcome() == Outcome::clean; }
    std::string text() const { return report_->text; }
    // One element of `results` in the command's JSON report, or a profile's JSON.
    std::string json() const { return report_->json; }

    std::vector<Finding> findings() const {
        std::vector<Finding> all;
        for (std::size_t at = 0; at < report_->finding_count; at++) {
            const leakproof_finding& it = report_->findings[at];
            all.push_back({it.kind, it.resource, it.per_lap, it.trace, it.text});
        }
        return all;
    }

    // Throws `NotClean` unless it is clean. Without exceptions it prints the report, and aborts.
    void assert_clean() const {
        if (clean()) return;
#ifdef __cpp_exceptions
        throw NotClean(text());
#else
        std::fprintf(stderr, "%s\n", report_->text);
        std::abort();
#endif
    }

    friend std::ostream& operator<<(std::ostream& out, const Report& report) { return out << report.report_->text; }

private:
    std::shared_ptr<leakproof_report> report_;
};

} // namespace leakproof

#endif
