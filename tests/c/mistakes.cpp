// It does not compile. Each comment has some words of the error that the line after it must give.

#include <leakproof.hpp>

struct Tensor {};

void declare(leakproof::Api& api) {
    // needs a leakproof::range(low, high)
    api.op("a", [](int) {});
    // more ranges than
    api.op("b", [] {}, leakproof::range(1, 2));
    // only ranges may follow
    api.op("c", [](int) {}, 5);
    // cannot return a reference
    api.op("d", [](Tensor& tensor) -> Tensor& { return tensor; });
    // without `auto` parameters
    api.op("e", [](auto&) {});
    // give a number back through a reference
    api.op("f", [](int&) {}, leakproof::range(1, 2));
    // text cannot be drawn
    api.op("g", [](const char*) {});
    // a range has whole numbers
    api.op("h", [](float) {}, leakproof::range(0.0, 0.5));
    // is no handle that the operation uses
    api.op("i", [](int, Tensor&) {}, leakproof::range(1, 2)).parent();
    // only a handle that is written
    api.op("j", [](const Tensor&) {}).then("full");
    // is taken cannot outlive
    api.op("k", [](Tensor&&) {}).parent();
    // each part of a returned pair
    api.op("l", [] { return std::pair(Tensor{}, 1); });
    // a destroy function has one parameter
    api.handle("m", [](Tensor*, int) {});
    // a number cannot be a handle
    api.handle("n", [](int) {});
    // or a function that takes one status
    api.status("ok");
    // takes a function with no parameters
    leakproof::assert_no_leaks([](int) {});
}
