// Calls an operation with the arguments of the C interface, and boxes the handles that it makes.

#ifndef LEAKPROOF_DETAIL_CALL_HPP
#define LEAKPROOF_DETAIL_CALL_HPP

#include <memory>
#include <new>

#include "declaration.hpp"

namespace leakproof::detail {

// Makes the result of `make` in place, so that it need not be movable.
template <class T, class Make> void* box(Make&& make) {
    const auto free = [](void* memory) { std::free(memory); };
    std::unique_ptr<void, decltype(free)> memory(leakproof_uncounted(sizeof(T), alignof(T)), free);
    if (!memory) std::abort();
    ::new (memory.get()) T(make());
    return memory.release();
}

// The same, but null for a null pointer.
template <class T, class Make> void* box_handle(Make&& make) {
    void* const made = box<T>(make);
    return object_in<T>(made) ? made : (release<T>(made), nullptr);
}

// One argument, for the time of a call.
template <class P> struct Argument {
    static constexpr Use use = use_of<P>();
    const Param& param;
    leakproof_arg& arg;
    std::conditional_t<use == Use::made, ObjectOf<P>, bool> out{};

    decltype(auto) get() {
        if constexpr (use == Use::value) {
            return static_cast<Bare<P>>(arg.value);
        } else if constexpr (use == Use::made) {
            return &out;
        } else if constexpr (std::is_pointer_v<P>) {
            return static_cast<P>(param.object(arg.handle));
        } else if constexpr (use == Use::take) {
            return std::move(*static_cast<Bare<P>*>(arg.handle));
        } else {
            return *static_cast<Bare<P>*>(param.object(arg.handle));
        }
    }

    void keep_what_was_made() {
        if constexpr (use == Use::made) arg.handle = box_handle<ObjectOf<P>>([&] { return out; });
    }
};

// Stores the handles in a result from `made` on, and returns the status of the call.
template <class R, class Run> int take_result(const OpRecord& op, leakproof_arg* made, Run&& run) {
    if constexpr (std::is_void_v<R>) {
        return run(), 0;
    } else if constexpr (is_number<R>) {
        R status = run();
        return (*op.status)(&status);
    } else if constexpr (is_optional<R>) {
        R result = run();
        if (!result) return leakproof_fail("it returned nothing");
        return take_result<typename R::value_type>(op, made, [&] { return std::move(*result); });
    } else if constexpr (is_several<R>) {
        const auto store = [&](auto&& part) { made++->handle = box_handle<Bare<decltype(part)>>([&] { return std::move(part); }); };
        std::apply([&](auto&&... parts) { (store(parts), ...); }, run());
        return 0;
    } else if (op.status) {
        R status = run();
        return (*op.status)(std::addressof(status));
    } else {
        return made->handle = box_handle<R>(run), 0;
    }
}

// Lets go of the handles that a call has taken, also when it throws.
struct Taken {
    const OpRecord& op;
    leakproof_arg* args;
    bool was_called = false, has_succeeded = false;

    ~Taken() {
        for (std::size_t at = 0; at < op.params.size(); at++) {
            const Param& param = op.params[at];
            if (param.use != Use::take && !(param.use == Use::take_if_ok && has_succeeded)) continue;
            was_called ? param.kind->stored->release(args[at].handle) : param.kind->end(args[at].handle);
        }
    }
};

template <class R, class... P, class F, std::size_t... I>
int call(F& function, const OpRecord& op, leakproof_arg* args, List<P...>, std::index_sequence<I...>) {
    Taken taken{op, args};
    for (std::size_t at = 0; at < op.params.size(); at++) {
        const Param& param = op.params[at];
        const bool is_handle = param.use != Use::value && param.use != Use::made;
        if (is_handle && !param.object(args[at].handle)) return leakproof_fail("an earlier call has emptied its handle");
    }
    [[maybe_unused]] std::tuple<Argument<P>...> arguments{Argument<P>{op.params[I], args[I]}...};
    taken.was_called = true;
    const auto run = [&]() -> R { return std::invoke(function, std::get<I>(arguments).get()...); };
    if (const int status = take_result<R>(op, args + sizeof...(P), run)) return status;
    (std::get<I>(arguments).keep_what_was_made(), ...);
    taken.has_succeeded = true;
    for (std::size_t at = 0; at < op.params.size(); at++) {
        if (op.params[at].use == Use::made && !args[at].handle) taken.has_succeeded = false;
    }
    return 0;
}

} // namespace leakproof::detail

#endif
