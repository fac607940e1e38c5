// Checks MindSpore Lite, in GoogleTest as its own tests are.

#include <gtest/gtest.h>

#include <include/api/context.h>
#include <include/api/model.h>

#include <fstream>
#include <leakproof.hpp>

using namespace mindspore;
using namespace std::chrono_literals;
using leakproof::range;

namespace {

// The model has two dense layers, from rows of this many numbers to rows of as many.
constexpr int64_t kWidth = 16;

const std::string& Mlp() {
    static const std::string bytes(std::istreambuf_iterator<char>(std::ifstream(MODEL).rdbuf()), {});
    return bytes;
}

// The bytes must outlive the model.
std::unique_ptr<Model> Build(const std::string& bytes) {
    auto context = std::make_shared<Context>();
    context->SetThreadNum(1);
    context->MutableDeviceInfo().push_back(std::make_shared<CPUDeviceInfo>());
    auto model = std::make_unique<Model>();
    return model->Build(bytes.data(), bytes.size(), kMindIR, context).IsOk() ? std::move(model) : nullptr;
}

// The tensor copies the data.
MSTensor* NewTensor(const std::vector<int64_t>& shape, const void* data) {
    return MSTensor::CreateTensor("x", DataType::kNumberTypeFloat32, shape, data, shape.at(0) * shape.at(1) * sizeof(float));
}

MSTensor* Predict(Model& model, const MSTensor& input) {
    // `Predict` does not refuse an input of another shape, and may write past its end.
    std::vector<MSTensor> inputs = model.GetInputs(), outputs;
    if (inputs.at(0).Shape() != input.Shape() && !model.Resize(inputs, {input.Shape()}).IsOk()) return nullptr;
    if (!model.Predict({input}, &outputs).IsOk()) return nullptr;
    // An output is a view of the model's memory, and so is its `Clone`.
    return NewTensor(outputs.at(0).Shape(), outputs.at(0).MutableData());
}

leakproof::Api Declare() {
    const auto rows = range("rows", 1, 4);
    leakproof::Api api;
    api.save(false).time(40s).status(&Status::IsOk);
    // Each holds 271 MB.
    api.handle<std::unique_ptr<Model>>("model").at_most(1);
    api.handle("tensor", MSTensor::DestroyTensorPtr);
    api.op("build", [&bytes = Mlp()] { return Build(bytes); });
    api.op("resize", [](Model& model, int64_t n) { return model.Resize(model.GetInputs(), {{n, kWidth}}); }, rows);
    api.op("zeros", [](int64_t n) { return NewTensor({n, kWidth}, std::vector<float>(n * kWidth).data()); }, rows);
    api.op("clone", &MSTensor::Clone);
    api.op("fill", [](MSTensor& it) { std::fill_n(static_cast<float*>(it.MutableData()), it.ElementNum(), 1.0f); });
    api.op("predict", Predict);
    return api;
}

// A damaged model that is accepted is destroyed, and never run.
bool BuildWith(std::size_t offset, char byte) { return Build(std::string(Mlp()).replace(offset, 1, 1, byte)) != nullptr; }

} // namespace

TEST(LeakTest, ThePlainCycleIsClean) {
    const leakproof::Report report = Declare().check();
    EXPECT_TRUE(report.clean()) << report;
}

TEST(LeakTest, ADamagedModelThatIsRefusedLeaks) {
    // The end of the file describes the graph. Most of the rest is weights, which may be any.
    const auto offset = range("offset", Mlp().size() - 600, Mlp().size() - 1);
    std::vector<std::size_t> letters;
    for (auto at = offset.low; at <= offset.high; at++) {
        if (std::isalpha(static_cast<unsigned char>(Mlp()[at]))) letters.push_back(at);
    }
    leakproof::Api api = Declare();
    api.op("build_cut", [](std::size_t end) { return Build(Mlp().substr(0, end)) != nullptr; }, offset).may_fail();
    api.op("build_misspelt", [&](int n) { return BuildWith(letters[n], 'z'); }, range("letter", 0, letters.size() - 1)).may_fail();
    api.op("build_damaged", [](std::size_t at, uint8_t byte) { return BuildWith(at, byte); }, offset, range("byte", 0, 255)).may_fail();
    const leakproof::Report report = api.check();
    std::cout << report << '\n';
    const auto findings = report.findings();
    EXPECT_TRUE(std::any_of(findings.begin(), findings.end(), [](const leakproof::Finding& it) {
        const bool is_damaged = it.trace.find("build_misspelt(") != std::string::npos || it.trace.find("build_damaged(") != std::string::npos;
        return is_damaged && it.text.find("lost: nothing points") != std::string::npos;
    }));
}
