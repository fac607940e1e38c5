// A small engine for the manual's examples. With FAULTY set, a copy between two sizes leaks.

#pragma once

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

class Tensor {
public:
    explicit Tensor(int size) : values_(size) {}

    void copy_from(const Tensor& other) {
        if (other.values_.size() != values_.size()) {
            float* volatile staging = new float[64]; // leaks
            if (!std::getenv("FAULTY")) delete[] staging;
        }
        std::copy_n(other.values_.begin(), std::min(values_.size(), other.values_.size()), values_.begin());
    }

private:
    std::vector<float> values_;
};

class Model {
public:
    explicit Model(const std::string& path) : weights_(1000) {
        if (path != "mlp.onnx") throw std::runtime_error(path + " is no model");
    }

    Tensor run(const Tensor& input) { return input; }

private:
    std::vector<float> weights_;
};
