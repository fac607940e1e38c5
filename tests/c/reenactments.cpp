// The five re-enactments of src/bin/leakproof/reenactments, in C++.
// Usage: reenactments NAME faulty|fixed SEED. It prints the report's JSON, and exits with the outcome.

#include <cstring>
#include <iostream>
#include <leakproof.hpp>
#include <map>

using leakproof::Api;
using leakproof::range;

static bool is_faulty;

// Memory as C has it: nothing is freed unless someone frees it. Its first words can own other blocks.
struct Block {
    Block* fields[1];

    [[gnu::noinline]] static Block* make(std::size_t size) {
        void* volatile block = std::calloc(1, size);
        return static_cast<Block*>(block);
    }

    Block*& field(int index) { return reinterpret_cast<Block**>(this)[index]; }
    void fill_with_ones() { std::memset(this, 1, 8); }
};

static void free_with(Block* block, int fields) {
    for (int index = 0; block && index < fields; index++) std::free(block->field(index));
    std::free(block);
}

static void push(Block*& list, Block* node) { node->field(0) = std::exchange(list, node); }

static void free_list(Block*& list) {
    while (list) std::free(std::exchange(list, list->field(0)));
}

static void use_scratch(std::size_t size) { std::free(Block::make(size)); }

// A block that is freed with its owner. Each `Tag` is a kind of handle.
template <class Tag> struct Owned {
    explicit Owned(std::size_t bytes) : size(bytes), data(Block::make(bytes)) {}
    Owned(Owned&& other) noexcept : size(other.size), data(std::exchange(other.data, nullptr)) {}
    ~Owned() { std::free(data); }

    std::size_t size;
    Block* data;
};

namespace tvm {

constexpr std::size_t row = 69632;
using Module = Owned<struct ModuleTag>;

struct Tensor : Owned<Tensor> {
    using Owned::Owned;

    Tensor stage() const {
        Tensor staging(size);
        staging.data->fill_with_ones();
        return staging;
    }

    void copy_from_host() {
        Block* const host = Block::make(size);
        Tensor staging = stage();
        is_faulty ? static_cast<void>(staging.data = host) : std::free(host);
    }
};

void declare(Api& api) {
    api.handle<Module>("module");
    api.op("load_module", [] { return Module(4096); });
    api.op("empty", [](int batch) { return Tensor(batch * row); }, range("batch", 1, 2));
    api.op("copy_from_host", &Tensor::copy_from_host);
    api.op("copy_to_host", [](const Tensor&) { use_scratch(256); });
    api.op("shape", [](const Tensor&) { use_scratch(32); });
    api.op("set_input", [](Module& module, const Tensor&) { module.data->fill_with_ones(); });
    api.op("run", [](Module&) { use_scratch(1024); });
    api.op("get_output", [](const Module&) { return Tensor(row); });
}

} // namespace tvm

namespace tizen {

constexpr int tensors = 2;
using Layer = Owned<struct LayerTag>;

Block* ml_tensors_info_create() { return Block::make(1320); }

Block* ml_tensors_data_create() {
    Block* const data = Block::make(424);
    for (int tensor = 0; tensor < tensors; tensor++) data->field(tensor) = Block::make(2560);
    return data;
}

struct Engine {
    Block *model = Block::make(2048), *info = Block::make(1320);
    Block* buffers = ml_tensors_data_create();
    Block* output = ml_tensors_data_create();

    void query_info() const {
        if (is_faulty) ml_tensors_info_create();
    }

    void get_tensor_buffers() {
        if (!is_faulty) return;
        free_with(buffers, tensors);
        for (int tensor = 0; tensor < tensors; tensor++) buffers = ml_tensors_data_create();
    }

    void run() { is_faulty ? static_cast<void>(output = ml_tensors_data_create()) : output->field(0)->fill_with_ones(); }

    void close() { std::free(model), std::free(info), free_with(buffers, tensors), free_with(output, tensors); }
};

void declare(Api& api) {
    api.handle("engine", &Engine::close);
    api.handle<Layer>("layer");
    api.op("open", [] { return Engine(); });
    api.op("input_info", &Engine::query_info);
    api.op("output_info", &Engine::query_info);
    api.op("get_buffers", &Engine::get_tensor_buffers);
    api.op("run", &Engine::run).allocates_nothing();
    api.op("new_layer", [](int rank) { return Layer(rank * 8); }, range("rank", 1, 4));
    api.op("set_layer", [](Engine& engine, const Layer&) { engine.model->fill_with_ones(); });
    api.op("set_device", [](Engine&, int) {}, range("device", 0, 2));
    api.op("capacity", [](const Engine&) { use_scratch(64); });
}

} // namespace tizen

namespace arm_nn {

using Network = Owned<struct NetworkTag>;
using Loaded = Owned<struct LoadedTag>;

struct Runtime {
    Block *state = Block::make(512), *kernels = nullptr;

    // The backends are made at first use and kept for good, which is no leak.
    Runtime() { [[maybe_unused]] static Block* volatile backends = Block::make(81920); }
    Runtime(const Runtime&) = delete;
    ~Runtime() { free_list(kernels), std::free(state); }

    void cache_kernel() {
        if (is_faulty || !kernels) push(kernels, Block::make(160));
    }

    Loaded load(const Network& network) { return cache_kernel(), Loaded(network.size); }
};

void declare(Api& api) {
    api.handle<Runtime>("runtime");
    api.handle<Network>("network");
    api.handle<Loaded>("loaded");
    api.op("create_runtime", [] { return Runtime(); });
    api.op("create_network", [](int layers) { return Network(layers * 256); }, range("layers", 1, 8));
    api.op("connect", [](Network& network) { network.data->fill_with_ones(); });
    api.op("optimise", [](const Network& network) { return Network(network.size); });
    api.op("load_network", &Runtime::load);
    api.op("enqueue", [](Runtime& runtime, const Loaded&) { runtime.state->fill_with_ones(); });
    api.op("device_spec", [](const Runtime&) { use_scratch(96); });
    api.op("unload_network", [](Loaded) {});
}

} // namespace arm_nn

namespace flashlight {

constexpr int beams = 4;

struct Decoder {
    Block* hypotheses = nullptr;

    void begin() {
        if (!is_faulty) end();
        hypotheses = Block::make(472);
        for (int beam = 0; beam < beams; beam++) hypotheses->field(beam) = Block::make(2048);
    }

    void end() { free_with(std::exchange(hypotheses, nullptr), beams); }
};

Block* create_library_handle() { return Block::make(1024); }

// A maths library's handle, which each thread makes at first use.
struct LibraryHandle {
    Block* block = create_library_handle();

    ~LibraryHandle() {
        if (!is_faulty) std::free(block);
    }
};

struct Trie {
    Block* root = Block::make(64);

    void insert() { push(root->field(0), Block::make(88)); }

    // The real trie is bounded by its lexicon; this one keeps only the latest word.
    void set_word(int letters) {
        free_list(root->field(0));
        while (letters--) insert();
    }

    void destroy() {
        if (!is_faulty) free_list(root->field(0));
        std::free(root);
    }
};

Block* new_block_record() { return Block::make(48); }

// An array from a caching allocator, which keeps a record of each block.
struct Array {
    Block *data, *record = new_block_record();

    void release() {
        std::free(data);
        if (!is_faulty) std::free(record);
    }
};

void declare(Api& api) {
    api.handle("trie", &Trie::destroy);
    api.handle("decoder", &Decoder::end);
    api.handle("array", &Array::release);
    api.op("new_trie", [] { return Trie(); });
    api.op("insert_word", &Trie::set_word, range("letters", 2, 6));
    api.op("smear", [](Trie&) { use_scratch(128); });
    api.op("new_decoder", [] { return Decoder(); });
    api.op("decode_begin", &Decoder::begin);
    api.op("decode_step", [](Decoder&, const Array&) { use_scratch(512); });
    api.op("decode_end", &Decoder::end);
    api.op("best_hypothesis", [](const Decoder&) { use_scratch(200); });
    api.op("new_array", [](int frames) { return Array{Block::make(frames * 320)}; }, range("frames", 1, 16));
    api.op("forward", [] { thread_local LibraryHandle handle; });
}

} // namespace flashlight

namespace mindspore {

using Tensor = Owned<struct TensorTag>;

// Executors live on the device, where no heap meter can see them.
std::uint64_t executors = 0;

Block* shallow_copy_graph() { return Block::make(264); }

struct Delegate {
    Block* context = Block::make(384);
    bool has_executor = false;

    bool build(bool is_supported) {
        Block* const graph = shallow_copy_graph();
        if (is_supported && !std::exchange(has_executor, true)) executors++;
        if (!is_faulty) std::free(graph);
        return is_supported;
    }

    void destroy() {
        if (has_executor && !is_faulty) executors--;
        std::free(context);
    }
};

void declare(Api& api) {
    api.handle("delegate", &Delegate::destroy);
    api.handle<Tensor>("tensor");
    api.op("new_delegate", [] { return Delegate(); });
    api.op("build", [](Delegate& delegate) { return delegate.build(true); });
    api.op("build_unsupported", [](Delegate& delegate) { return delegate.build(false); }).may_fail();
    api.op("set_threads", [](Delegate& delegate, int) { delegate.context->fill_with_ones(); }, range("threads", 1, 8));
    api.op("new_tensor", [](int batch) { return Tensor(batch * 64); }, range("batch", 1, 8));
    api.op("fill", [](Tensor& tensor) { tensor.data->fill_with_ones(); });
    api.op("predict", [](Delegate&, const Tensor& x) { return Tensor(x.size); });
    api.op("device_name", [](const Delegate&) { use_scratch(40); });
    api.gauge("executors", [] { return executors; });
}

} // namespace mindspore

int main(int, char** words) {
    const std::map<std::string, void (*)(Api&)> all = {
        {"tvm", tvm::declare},
        {"tizen", tizen::declare},
        {"arm-nn", arm_nn::declare},
        {"flashlight", flashlight::declare},
        {"mindspore", mindspore::declare},
    };
    Api api;
    all.at(words[1])(api);
    is_faulty = words[2] == std::string("faulty");
    const leakproof::Report report = api.seed(std::stoull(words[3])).save(false).check();
    std::cout << report.json() << '\n';
    return static_cast<int>(report.outcome());
}
