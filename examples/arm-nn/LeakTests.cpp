// Checks Arm NN, in doctest as its own tests are.

#include <doctest/doctest.h>

#include <armnn/ArmNN.hpp>
#include <iostream>
#include <leakproof.hpp>

using namespace armnn;
using namespace std::chrono_literals;

namespace {

// The runtime owns a loaded network, and gives out only its id.
struct Id {
    IRuntime& runtime;
    NetworkId id;
};

IRuntimePtr Start() {
    // External profiling, which opens a socket, is off by default.
    IRuntime::CreationOptions options;
    options.m_DynamicBackendsPath = BACKENDS;
    return IRuntime::Create(options);
}

// One dense layer and a ReLU, with `width` inputs and outputs.
INetworkPtr Dense(unsigned width) {
    INetworkPtr network = INetwork::Create();
    const std::vector<float> ones(width * width, 1.0f);
    const ConstTensor weights(TensorInfo({width, width}, DataType::Float32), ones);
    ActivationDescriptor relu;
    relu.m_Function = ActivationFunction::ReLu;
    IConnectableLayer* layers[] = {
        network->AddInputLayer(0),
        network->AddFullyConnectedLayer(FullyConnectedDescriptor(), weights, EmptyOptional()),
        network->AddActivationLayer(relu),
        network->AddOutputLayer(0),
    };
    for (int i = 0; i < 3; i++) {
        layers[i]->GetOutputSlot(0).SetTensorInfo(TensorInfo({1, width}, DataType::Float32));
        layers[i]->GetOutputSlot(0).Connect(layers[i + 1]->GetInputSlot(0));
    }
    return network;
}

std::optional<Id> Load(IRuntime& runtime, IOptimizedNetworkPtr network) {
    NetworkId id;
    if (runtime.LoadNetwork(id, std::move(network)) != Status::Success) return std::nullopt;
    return Id{runtime, id};
}

Status Run(Id& it) {
    const TensorInfo in = it.runtime.GetInputTensorInfo(it.id, 0), out = it.runtime.GetOutputTensorInfo(it.id, 0);
    std::vector<float> input(in.GetNumElements(), 1.0f), output(out.GetNumElements());
    return it.runtime.EnqueueWorkload(it.id, {{0, ConstTensor(in, input.data())}}, {{0, Tensor(out, output.data())}});
}

Status Unload(Id& it) { return it.runtime.UnloadNetwork(it.id); }
template <bool IsOn> void SetProfiling(Id& it) { it.runtime.GetProfiler(it.id)->EnableProfiling(IsOn); }

leakproof::Api Declare() {
    const auto optimiseFor = [](const char* backend) {
        return [=](const IRuntime& runtime, const INetwork& network) { return Optimize(network, {backend}, runtime.GetDeviceSpec()); };
    };
    leakproof::Api api;
    api.save(false).status(Status::Success);
    api.handle<IRuntimePtr>("runtime").at_most(1);
    api.op("start", Start);
    api.op("dense", Dense, leakproof::range("width", 1, 16));
    api.op("optimise", optimiseFor("CpuRef")).parent();
    api.op("optimise_for_absent", optimiseFor("Absent")).parent().may_fail();
    api.op("load", Load).parent();
    api.op("run", Run);
    api.op("unload", Unload).takes();
    return api;
}

} // namespace

TEST_CASE("ThePlainCycleIsClean") {
    leakproof::Api api = Declare();
    api.handle("id", Unload);
    const leakproof::Report report = api.time(20s).check();
    CHECK_MESSAGE(report.clean(), report);
}

TEST_CASE("ProfilingAndANetworkThatIsNeverUnloadedGrow") {
    leakproof::Api api = Declare();
    // A network that ends with profiling on prints its profile, which can take minutes.
    api.handle("id", SetProfiling<false>);
    api.op("enable_profiling", SetProfiling<true>);
    api.op("disable_profiling", SetProfiling<false>);
    // Growth of kilobytes a lap needs no long horizon, and shrinks sooner with a short one.
    const leakproof::Report report = api.laps(512).time(180s).check();
    std::cout << report << '\n';
    const auto grows = [findings = report.findings()](const char* before, const char* repeated) {
        return std::any_of(findings.begin(), findings.end(), [&](const leakproof::Finding& it) {
            const std::size_t loop = it.trace.find("repeat");
            return it.kind == "growth" && it.trace.find(before) < loop && it.trace.find(repeated, loop) != std::string::npos;
        });
    };
    CHECK(grows("enable_profiling(", "run("));
    CHECK(grows("start(", "= load("));
}
