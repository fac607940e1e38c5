// leakproof for C++17: finds the leaks of an API, and shrinks each to a minimal trace of calls.
// The manual is docs/cpp.md. Include this after GoogleTest or Catch2.

#ifndef LEAKPROOF_HPP
#define LEAKPROOF_HPP

#include <chrono>
#include <limits>

#include "leakproof/detail/frameworks.hpp"
#include "leakproof/detail/record.hpp"
#include "leakproof/report.hpp"

namespace leakproof {

// The whole numbers from `low` to `high`, with both. Traces show the value under `name`.
template <class Low, class High> Range range(std::string name, Low low, High high) {
    static_assert(!std::is_floating_point_v<Low> && !std::is_floating_point_v<High>,
                  "leakproof: a range has whole numbers. Scale the value inside the operation");
    const auto whole = [](auto end) {
        // A larger end would wrap around.
        constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
        const auto value = static_cast<std::int64_t>(end);
        return std::is_unsigned_v<decltype(end)> && value < 0 ? most : value;
    };
    return {std::move(name), whole(low), whole(high)};
}

template <class Low, class High> Range range(Low low, High high) { return range("", low, high); }

// A kind of handle that has just been declared.
class Kind {
public:
    explicit Kind(detail::KindRecord& record) : record_(record) {}

    // No trace has more live handles of this kind, as when each is very large.
    Kind& at_most(std::size_t most) { return record_.at_most = most, *this; }
    // A lap on a new thread may use handles of this kind that another thread made.
    Kind& crosses_threads() { return record_.crosses_threads = true, *this; }

private:
    detail::KindRecord& record_;
};

// An operation that has just been declared. `I` is the position of one of its parameters, from 0.
template <class Params> class Op;
template <class... P> class Op<detail::List<P...>> {
public:
    explicit Op(detail::OpRecord& record) : record_(record) {}

    // An error path, which need never succeed.
    Op& may_fail() { return record_.may_fail = true, *this; }

    // The handle must outlive those that the operation makes.
    template <std::size_t I = 0> Op& parent() { return lend<I>(Use::parent); }
    // The handle must outlive those that the operation writes or makes, which keep a pointer to it.
    template <std::size_t I = 0> Op& keeps() { return lend<I>(Use::kept); }
    // The operation owns the handle from then on, so its destroy function is not called.
    template <std::size_t I = 0> Op& takes() { return handle<I>().use = Use::take, *this; }
    // The same if it succeeds. If it fails, the handle is destroyed.
    template <std::size_t I = 0> Op& takes_if_ok() { return handle<I>().use = Use::take_if_ok, *this; }

    // It is called only while the handle is in one of these states. A handle begins as "new".
    template <std::size_t I = 0, class... States> Op& when(const std::string& state, const States&... others) {
        handle<I>().when = {state, std::string(others)...};
        return *this;
    }

    // A call that succeeds leaves the handle in this state.
    template <std::size_t I = 0> Op& then(std::string state) {
        static_assert(!is_handle(I) || use(I) == Use::write,
                      "leakproof: only a handle that is written can change its state. Take it as T& or T*");
        handle<I>().then = std::move(state);
        return *this;
    }

    // Budgets for `Api::profile`, which no warm call may pass.
    Op& allocates_nothing() { return max_allocations(0); }
    Op& max_allocations(std::uint64_t most) { return record_.max_allocations = most, *this; }
    Op& max_bytes(std::uint64_t most) { return record_.max_bytes = most, *this; }

private:
    using Use = detail::Use;

    static constexpr Use use(std::size_t at) {
        constexpr Use uses[] = {detail::use_of<P>()..., Use::value};
        return uses[std::min(at, sizeof...(P))];
    }

    static constexpr bool is_handle(std::size_t at) { return use(at) != Use::value && use(at) != Use::made; }

    template <std::size_t I> detail::Param& handle() {
        static_assert(is_handle(I), "leakproof: the parameter at this position is no handle that the operation uses. "
                                    "Give the position, from 0, as in .parent<1>()");
        return record_.params[I];
    }

    template <std::size_t I> Op& lend(Use how) {
        static_assert(use(I) != Use::take, "leakproof: a handle that is taken cannot outlive anything. Take it as const T&");
        return handle<I>().use = how, *this;
    }

    detail::OpRecord& record_;
};

// The operations of a subject, and the settings of its check. Declaring runs nothing.
class Api {
public:
    using Seconds = std::chrono::duration<double>;

    Api() {
        status([](bool has_succeeded) { return has_succeeded || !leakproof_fail("it returned false"); });
    }

    // Declares an operation: a lambda, a function or a member function. Its types say what it does.
    //
    //   const T&, const T*   reads a handle        a returned class or pointer   is a new handle
    //   T&, T*               writes a handle       T**                           gets a new handle
    //   T&&                  takes a handle        a number                      takes the next range
    //
    // It fails by an exception, `false`, a null pointer, an empty `std::optional` or a `status`.
    template <class F, class... Ranges> auto op(std::string name, F function, Ranges... ranges) {
        using Signature = detail::Signature<F>;
        static_assert(Signature::is_known, "leakproof: an operation must be a function whose parameters each have "
                                           "one type. Write a lambda without `auto` parameters");
        if constexpr (Signature::is_known) {
            using Params = typename Signature::Params;
            return Op<Params>(detail::record<typename Signature::Result>(declared_, std::move(name), std::move(function), Params{}, ranges...));
        }
    }

    // Names a kind of handle. Without this it is named after its type.
    template <class T> Kind handle(std::string name) {
        static_assert(!detail::is_number<T>, "leakproof: a number cannot be a handle. Put it in a struct");
        detail::KindRecord& kind = declared_.kind_of(detail::stored<T>);
        kind.name = std::move(name);
        return Kind(kind);
    }

    // The same for a handle with a destroy function, whose parameter gives its type.
    template <class Destroy> Kind handle(std::string name, Destroy destroy) {
        using T = typename detail::OnlyParam<Destroy>::Type;
        static_assert(!std::is_void_v<T>, "leakproof: a destroy function has one parameter, of the handle's type");
        if constexpr (std::is_void_v<T>) {
            std::abort();
        } else {
            declared_.kind_of(detail::stored<T>).destroy = [destroy](void* box) mutable {
                static_cast<void>(std::invoke(destroy, *static_cast<T*>(box)));
            };
            return handle<T>(std::move(name));
        }
    }

    // Says that results of one type are statuses, and no handles. Give the number that means success,
    // or a function that takes a status and returns whether it does.
    template <class Success> Api& status(Success success) {
        if constexpr (detail::is_number<Success>) {
            declared_.statuses.emplace_back(&detail::type_of<Success>, [success](void* result) {
                const Success code = *static_cast<Success*>(result);
                char why[48];
                if (code == success) return 0;
                std::snprintf(why, sizeof why, "it returned the status %lld", static_cast<long long>(code));
                return leakproof_fail(why);
            });
        } else {
            using T = typename detail::OnlyParam<Success>::Type;
            static_assert(!std::is_void_v<T>, "leakproof: give `status` a number, or a function that takes one status");
            if constexpr (!std::is_void_v<T>) {
                declared_.statuses.emplace_back(&detail::type_of<T>, [success](void* result) {
                    // The function may replace these words.
                    const int failure = leakproof_fail("it returned a status of failure");
                    return std::invoke(success, *static_cast<T*>(result)) ? 0 : failure;
                });
            }
        }
        return *this;
    }

    // Declares a count, such as of device memory. It is read after every lap and judged like a heap.
    Api& gauge(std::string name, std::function<std::uint64_t()> read) {
        declared_.gauges.emplace_back(std::move(name), std::move(read));
        return *this;
    }

    // The settings. leakproof.h says what each does, under `leakproof_set_`.
    Api& seed(std::uint64_t seed) { return set(leakproof_set_seed, seed); }
    Api& cases(std::uint32_t cases) { return set(leakproof_set_cases, cases); }
    Api& laps(std::uint32_t laps) { return set(leakproof_set_laps, laps); }
    Api& time(Seconds time) { return set(leakproof_set_time, time.count()); }
    Api& deadline(Seconds time) { return set(leakproof_set_deadline, time.count()); }
    Api& call_timeout(Seconds time) { return set(leakproof_set_call_timeout, time.count()); }
    Api& memory_limit(std::uint64_t bytes) { return set(leakproof_set_memory_limit, bytes); }
    Api& max_retained(std::uint64_t bytes) { return set(leakproof_set_max_retained, bytes); }
    Api& jobs(std::size_t jobs) { return set(leakproof_set_jobs, jobs); }
    Api& new_threads(bool new_threads) { return set(leakproof_set_new_threads, new_threads); }
    Api& save(bool save) { return set(leakproof_set_save, save); }
    Api& name(std::string name) { return set(leakproof_set_name, name); }
    Api& replay(std::string trace) { return set(leakproof_set_replay, trace); }

    // Known leaks that are tolerated, up to `max_per_lap`. See `leakproof_allow_` in leakproof.h.
    Api& allow_frame(std::string pattern, std::string reason, double max_per_lap = no_cap) {
        return set(leakproof_allow_frame, pattern, reason, max_per_lap);
    }
    Api& allow_library(std::string pattern, std::string reason, double max_per_lap = no_cap) {
        return set(leakproof_allow_library, pattern, reason, max_per_lap);
    }
    Api& allow_op(std::string name, std::string reason, double max_per_lap = no_cap) {
        return set(leakproof_allow_op, name, reason, max_per_lap);
    }
    Api& allow_file(std::string path) { return set(leakproof_allow_file, path); }

    // Searches the operations for leaks. They run in workers: this program, started again. So the code
    // before the check runs again in each, and must do the same every time.
    [[nodiscard]] Report check() const { return run(leakproof_api_check); }

    // Counts what each operation allocates. It is clean unless one is over its budget.
    [[nodiscard]] Report profile() const { return run(leakproof_api_profile); }

private:
    static constexpr double no_cap = std::numeric_limits<double>::infinity();

    static const char* in_c(const std::string& text) { return text.c_str(); }
    template <class Number> static Number in_c(Number number) { return number; }

    template <class Setter, class... Values> Api& set(Setter setter, Values... values) {
        settings_.emplace_back([=](leakproof_api* api) { setter(api, in_c(values)...); });
        return *this;
    }

    Report run(leakproof_report* (*work)(const leakproof_api*)) const {
        const std::shared_ptr<leakproof_api> api(leakproof_api_new(), leakproof_api_free);
        detail::Declaration declared = declared_;
        declared.give_to(api.get());
        for (const auto& setting : settings_) setting(api.get());
        if (detail::select_test) detail::select_test(api.get());
        return Report(work(api.get()));
    }

    detail::Declaration declared_;
    std::vector<std::function<void(leakproof_api*)>> settings_;
};

// Why no check can be made in this program, as in a build with AddressSanitizer, or else null.
inline const char* obstacle() { return leakproof_obstacle(); }

// Checks code that is already written, by running it lap after lap. Throws as `assert_clean` does.
template <class F> void assert_no_leaks(F code) {
    static_assert(std::is_invocable_v<F&>, "leakproof: assert_no_leaks takes a function with no parameters");
    if constexpr (std::is_invocable_v<F&>) {
        Api api;
        // With one operation and no input, random cases would only repeat the systematic ones.
        api.cases(0).op("closure", [&code] { static_cast<void>(code()); });
        api.check().assert_clean();
    }
}

} // namespace leakproof

#endif
