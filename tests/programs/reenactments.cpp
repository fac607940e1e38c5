// The five bug reports of `leakproof demo`, each as a plain loop. Usage: reenactments NAME LAPS [fixed]

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

static bool is_fixed;

// A copy overwrites its staging tensor's pointer.
namespace tvm {
struct Tensor {
    char *data = new char[69632];
    ~Tensor() { delete[] data; }
};

void copy_from_host(Tensor &) {
    char *host = new char[69632];
    Tensor staging;
    if (is_fixed) delete[] host;
    else staging.data = host;
}

void lap() {
    static Tensor input;
    copy_from_host(input);
}
}  // namespace tvm

// Three handles are never destroyed.
namespace tizen {
struct Data {
    void *tensors[2];
    char rest[408];
};

void *info_create() { return calloc(1, 1320); }

Data *data_create() {
    auto *data = static_cast<Data *>(calloc(1, sizeof(Data)));
    for (auto &tensor : data->tensors) tensor = calloc(1, 2560);
    return data;
}

void data_destroy(Data *data) {
    for (auto *tensor : data->tensors) free(tensor);
    free(data);
}

void query_info() {
    void *info = info_create();
    if (is_fixed) free(info);
}

void get_tensor_buffers() {
    Data *first = data_create();
    if (is_fixed) data_destroy(first);
}

void run() {
    static Data *output;
    if (is_fixed && output) data_destroy(output);
    output = data_create();
}

void lap() {
    query_info();
    get_tensor_buffers();
    run();
}
}  // namespace tizen

// A copy of the graph is never freed.
namespace mindspore {
void *shallow_copy_graph() { return calloc(1, 264); }

void lap() {
    void *context = malloc(384), *graph = shallow_copy_graph();
    if (is_fixed) free(graph);
    free(context);
}
}  // namespace mindspore

// Four leaks behind one log.
namespace flashlight {
struct Table {
    char *beams[4];
    char rest[440];
};

struct Node {
    Node *next;
    char rest[80];
};

void decode_begin() {
    static Table *table;
    if (is_fixed && table) {
        for (char *beam : table->beams) delete[] beam;
        delete table;
    }
    table = new Table();
    for (char *&beam : table->beams) beam = new char[2048]();
}

void use_a_trie() {
    Node *words = nullptr;
    for (int letter = 0; letter < 4; letter++) words = new Node{words, {}};
    while (is_fixed && words) delete std::exchange(words, words->next);
}

void use_an_array() {
    std::vector<char> data(3200);
    void *record = calloc(1, 48);
    if (is_fixed) free(record);
}

void forward() {
    thread_local void *handle = calloc(1, 1024);
    if (is_fixed) free(handle);
}

void lap() {
    decode_begin();
    use_a_trie();
    use_an_array();
    std::thread(forward).join();
}
}  // namespace flashlight

// A cache gains an entry at each load, and keeps it.
namespace arm_nn {
struct Kernel {
    Kernel *next;
    char rest[152];
};

struct Runtime {
    Kernel *kernels = nullptr;
    void cache_kernel() {
        if (!is_fixed || !kernels) kernels = new Kernel{kernels, {}};
    }
};

Runtime runtime;

void lap() {
    static std::vector<char> backends(81920);
    std::vector<char> network(1024), loaded(network);
    runtime.cache_kernel();
}
}  // namespace arm_nn

int main(int count, char **words) {
    const std::map<std::string, void (*)()> laps = {
        {"tvm", tvm::lap}, {"tizen", tizen::lap}, {"mindspore", mindspore::lap},
        {"flashlight", flashlight::lap}, {"arm-nn", arm_nn::lap},
    };
    is_fixed = count > 3;
    for (int left = atoi(words[2]); left > 0; left--) {
        laps.at(words[1])();
        usleep(5000);
    }
}
