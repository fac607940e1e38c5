// Reads a function's types into the record of its operation, and refuses what they cannot mean.

#ifndef LEAKPROOF_DETAIL_RECORD_HPP
#define LEAKPROOF_DETAIL_RECORD_HPP

#include <string_view>

#include "call.hpp"

namespace leakproof::detail {

template <class T> void add_made(OpRecord& op) {
    Param& param = op.params.emplace_back();
    param.use = Use::made;
    param.stored = &stored<T>;
}

template <class... T> void add_several(OpRecord& op, List<T...>) {
    constexpr bool are_handles = ((!is_number<T> && !is_optional<T> && !is_several<T> && !std::is_reference_v<T>)&&...);
    static_assert(are_handles, "leakproof: each part of a returned pair or tuple must be a class or a pointer");
    if constexpr (are_handles) (add_made<Bare<T>>(op), ...);
}

template <class T> struct Parts;
template <template <class...> class Several, class... T> struct Parts<Several<T...>> : List<T...> {};

template <class R> void add_result(OpRecord& op) {
    if constexpr (is_optional<R>) {
        add_result<typename R::value_type>(op);
    } else if constexpr (is_several<R>) {
        add_several(op, Parts<R>{});
    } else if constexpr (!std::is_void_v<R>) {
        op.result = &type_of<R>;
        op.returns_a_number = is_number<R>;
        if constexpr (!is_number<R>) add_made<R>(op);
    }
}

template <class T> bool holds(std::int64_t value) {
    if constexpr (std::is_integral_v<T>) {
        return static_cast<std::int64_t>(static_cast<T>(value)) == value && (value >= 0 || std::is_signed_v<T>);
    } else {
        return true;
    }
}

template <class P> void add_param(Declaration& all, OpRecord& op, const Range*& ranges, int& numbers) {
    using T = Bare<P>;
    static_assert(!std::is_same_v<T, const char*> && !std::is_same_v<T, std::string_view>,
                  "leakproof: text cannot be drawn. Take a number, and choose the text by it");
    if constexpr (use_of<P>() == Use::made) {
        add_made<ObjectOf<P>>(op);
    } else {
        Param& param = op.params.emplace_back();
        param.use = use_of<P>();
        param.type = &type_of<ObjectOf<P>>;
        param.is_pointer = std::is_pointer_v<P>;
        if constexpr (is_number<T>) {
            Range& range = param.range = *ranges++;
            numbers++;
            if (range.name.empty()) range.name = numbers > 1 ? "n" + std::to_string(numbers) : "n";
            if (!holds<T>(range.low) || !holds<T>(range.high)) {
                all.complain(op, "has a range for `" + range.name + "` that does not fit in `" + param.type->spelling() + "`");
            }
        }
    }
}

template <class R, class... P, class F, class... Ranges>
OpRecord& record(Declaration& all, std::string name, F function, List<P...>, Ranges... given) {
    constexpr std::size_t wanted = (0 + ... + is_number<Bare<P>>);
    constexpr bool are_ranges = (std::is_same_v<Ranges, Range> && ...);
    static_assert(are_ranges, "leakproof: only ranges may follow the function, as in leakproof::range(1, 100)");
    static_assert(sizeof...(Ranges) >= wanted,
                  "leakproof: each number that an operation takes needs a leakproof::range(low, high) after the function");
    static_assert(sizeof...(Ranges) <= wanted, "leakproof: there are more ranges than the operation takes numbers");
    static_assert(!std::is_reference_v<R>,
                  "leakproof: an operation cannot return a reference, since nothing would own it. Return a copy, or nothing");
    constexpr bool writes_a_number = ((is_number<Bare<P>> && std::is_same_v<P, Bare<P>&>) || ...);
    static_assert(!writes_a_number,
                  "leakproof: an operation cannot give a number back through a reference. Use a variable inside a lambda");
    OpRecord& op = all.ops.emplace_back();
    op.name = std::move(name);
    if constexpr (are_ranges && sizeof...(Ranges) == wanted && !std::is_reference_v<R> && !writes_a_number) {
        const Range ranges[] = {given..., Range{}};
        [[maybe_unused]] const Range* next = ranges;
        [[maybe_unused]] int numbers = 0;
        (add_param<P>(all, op, next, numbers), ...);
        add_result<Bare<R>>(op);
        op.call = [shared = std::make_shared<F>(std::move(function))](const OpRecord& self, leakproof_arg* args) {
            return call<Bare<R>>(*shared, self, args, List<P...>{}, std::index_sequence_for<P...>{});
        };
    }
    return op;
}

} // namespace leakproof::detail

#endif
