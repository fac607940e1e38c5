// What the type of a parameter or of a result declares.

#ifndef LEAKPROOF_DETAIL_TYPES_HPP
#define LEAKPROOF_DETAIL_TYPES_HPP

#include <cctype>
#include <cstdlib>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

namespace leakproof::detail {

template <class... T> struct List {};

// The result and the parameters of a function, a lambda or a member function.
template <class F, class = void> struct Signature {
    static constexpr bool is_known = false;
};
template <class R, class... P> struct Signature<std::function<R(P...)>> {
    static constexpr bool is_known = true;
    using Result = R;
    using Params = List<P...>;
};
template <class F> using AsFunction = decltype(std::function{std::declval<F>()});
template <class F>
struct Signature<F, std::enable_if_t<!std::is_same_v<F, AsFunction<F>>>> : Signature<AsFunction<F>> {};
template <class R, class C, class... P, bool N>
struct Signature<R (C::*)(P...) noexcept(N)> : Signature<std::function<R(C&, P...)>> {};
template <class R, class C, class... P, bool N>
struct Signature<R (C::*)(P...) const noexcept(N)> : Signature<std::function<R(const C&, P...)>> {};

template <class T> using Bare = std::remove_cv_t<std::remove_reference_t<T>>;

template <class Params> struct Only {
    using Type = void;
};
template <class P> struct Only<List<P>> {
    using Type = Bare<P>;
};
// The type of the one parameter of F. It is void if there is no such thing.
template <class F, class = void> struct OnlyParam : Only<void> {};
template <class F>
struct OnlyParam<F, std::enable_if_t<Signature<F>::is_known>> : Only<typename Signature<F>::Params> {};

template <class T> constexpr bool is_number = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T> constexpr bool is_optional = false;
template <class T> constexpr bool is_optional<std::optional<T>> = true;
template <class T> constexpr bool is_several = false;
template <class... T> constexpr bool is_several<std::tuple<T...>> = true;
template <class A, class B> constexpr bool is_several<std::pair<A, B>> = true;

// What a pointer or a smart pointer points to. For any other type, the type itself.
template <class T, class = void> struct Pointee {
    static constexpr bool exists = false;
    using Type = T;
};
template <class T> struct Pointee<T*> {
    static constexpr bool exists = true;
    using Type = std::remove_cv_t<T>;
    static const volatile void* of(T* pointer) { return pointer; }
};
template <class T>
struct Pointee<T, std::enable_if_t<std::is_same_v<decltype(std::declval<const T&>().get()), typename T::element_type*>>> {
    static constexpr bool exists = true;
    using Type = std::remove_cv_t<typename T::element_type>;
    static const volatile void* of(const T& pointer) { return pointer.get(); }
};

// A type, which may be incomplete. It needs no run-time type information.
struct Type {
    const char* signature;

    // Such as `std::unique_ptr<ns::MSTensor>`.
    std::string spelling() const {
        const std::string whole = signature;
        const std::size_t start = whole.find("T = ") + 4;
        return whole.substr(start, whole.rfind(']') - start);
    }

    // Such as `ms_tensor`.
    std::string word() const {
        std::string name, word;
        int depth = 0;
        bool has_ended = false;
        for (const unsigned char c : spelling()) {
            depth += (c == '<') - (c == '>');
            const bool is_in_name = depth == 0 && (std::isalnum(c) || c == '_');
            if (is_in_name) name = (has_ended ? "" : name) + static_cast<char>(c);
            has_ended = !is_in_name;
        }
        const auto is_small = [&](std::size_t at) { return name[at] >= 'a' && name[at] <= 'z'; };
        for (std::size_t at = 0; at < name.size(); at++) {
            const bool is_capital = name[at] >= 'A' && name[at] <= 'Z';
            if (is_capital && at > 0 && name[at - 1] != '_' && (is_small(at - 1) || is_small(at + 1))) word += '_';
            word += is_capital ? static_cast<char>(name[at] - 'A' + 'a') : name[at];
        }
        return word;
    }
};

template <class T> constexpr const char* signature_with() { return __PRETTY_FUNCTION__; }
template <class T> inline Type type_of{signature_with<T>()};

// A type whose values are kept in boxes, as handles.
struct Stored {
    const Type* type;
    // What it points to, or else `type`.
    const Type* object;
    bool is_raw_pointer;
    void* (*object_in)(void* box);
    // Runs its destructor, and frees the box.
    void (*release)(void* box);
};

template <class T> void* object_in(void* box) {
    if constexpr (Pointee<T>::exists) {
        return const_cast<void*>(Pointee<T>::of(*static_cast<T*>(box)));
    } else {
        return box;
    }
}

template <class T> void release(void* box) {
    static_cast<T*>(box)->~T();
    std::free(box);
}

template <class T>
inline const Stored stored{&type_of<T>, &type_of<typename Pointee<T>::Type>, std::is_pointer_v<T>, object_in<T>, release<T>};

enum class Use { value, read, write, take, take_if_ok, parent, kept, made };

template <class P> constexpr Use use_of() {
    using T = Bare<P>;
    using Pointed = std::remove_pointer_t<T>;
    if constexpr (is_number<T>) {
        return Use::value;
    } else if constexpr (std::is_rvalue_reference_v<P>) {
        return Use::take;
    } else if constexpr (std::is_reference_v<P>) {
        return std::is_const_v<std::remove_reference_t<P>> ? Use::read : Use::write;
    } else if constexpr (std::is_pointer_v<T>) {
        return std::is_const_v<Pointed> ? Use::read : std::is_pointer_v<Pointed> ? Use::made : Use::write;
    } else {
        return std::is_copy_constructible_v<T> ? Use::read : Use::take;
    }
}

// The type of the object that a parameter refers to.
template <class P> using ObjectOf = std::conditional_t<std::is_pointer_v<P>, std::remove_cv_t<std::remove_pointer_t<P>>, Bare<P>>;

} // namespace leakproof::detail

#endif
