#pragma once

#include <leakproof.hpp>

#include "engine.hpp"

inline leakproof::Report check_the_engine() {
    leakproof::Api api;
    api.op("load", [] { return std::make_unique<Model>("mlp.onnx"); });
    api.op("zeros", [](int n) { return Tensor(n); }, leakproof::range(1, 5000));
    api.op("copy", [](Tensor& to, const Tensor& from) { to.copy_from(from); });
    api.op("run", [](std::unique_ptr<Model>& m, const Tensor& x) { return m->run(x); });
    api.op("load_garbage", [] { return std::make_unique<Model>("junk"); }).may_fail();
    return api.seed(7).check();
}

// For tests that no worker may run.
inline void note_a_visit() {
    std::FILE* const visits = std::fopen("visits", "a");
    std::fputs("visit\n", visits);
    std::fclose(visits);
}
