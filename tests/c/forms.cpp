// Makes the check that its first argument names, prints the report's JSON, and exits with the outcome.
// A call that breaks a rule of its declaration aborts.

#include <iostream>
#include <leakproof.hpp>
#include <map>
#include <mutex>

using leakproof::Api;
using leakproof::range;

namespace {

void require(bool holds) {
    if (!holds) std::abort();
}

void lose(std::size_t bytes) { [[maybe_unused]] void* volatile block = std::malloc(bytes); }

// An API in the manner of C.
struct Env {
    int sessions = 0;
};
struct Session {
    Env* env;
    struct Options* options;
};
struct Options {
    int users = 0;
};
enum Code { ok = 1, refused };

Env* env_new() { return new Env; }
void env_free(Env* env) { require(env->sessions == 0), delete env; }
Code options_new(Options** out) { return *out = new Options, ok; }
void options_free(Options* options) { delete options; }
Code session_new(Env* env, Session** out) { return env->sessions++, *out = new Session{env, nullptr}, ok; }
void session_free(Session* session) { session->env->sessions--, delete session->options, delete session; }
Code session_adopt(Session* session, Options* options) { return session->options ? refused : (session->options = options, ok); }

void c_handles(Api& api) {
    api.status(ok);
    api.op("env_new", env_new);
    api.op("options_new", options_new);
    api.op("session_new", session_new).parent();
    api.op("session_adopt", session_adopt).takes_if_ok<1>();
    api.op("session_free", session_free).takes();
    api.handle("env", env_free).at_most(1);
    api.handle("options", options_free);
    api.handle("session", session_free);
}

struct Stream {
    bool is_open = false;
    std::vector<std::string> frames;
    // It cannot be moved.
    std::mutex lock;

    void begin() noexcept { require(!is_open), is_open = true; }
    void step(short size) { require(is_open), frames.emplace_back(100 + size, 'x'); }
    void end() { require(is_open), is_open = false, frames.clear(); }
    bool is_idle() const { return require(!is_open), true; }
};

void states(Api& api) {
    api.op("stream", [] { return Stream{}; });
    api.op("begin", &Stream::begin).when("new", "ended").then("open");
    api.op("step", &Stream::step, range("size", 0, 9)).when("open");
    api.op("end", &Stream::end).when("open").then("ended");
    api.op("is_idle", &Stream::is_idle).when("ended");
}

struct alignas(64) MSTensor {
    std::vector<int> values = std::vector<int>(10);
};
struct Binding {
    std::shared_ptr<bool> is_alive;
    ~Binding() { require(!is_alive || *is_alive); }
};
struct Buffer {
    std::shared_ptr<bool> is_alive = std::make_shared<bool>(true);
    ~Buffer() { *is_alive = false; }
};
struct Status {
    std::string why;
};

void values(Api& api) {
    api.status([](const Status& status) { return status.why.empty(); });
    api.op("maybe", [](bool is) { return is ? std::optional(MSTensor{}) : std::nullopt; }, range(false, true));
    api.op("pair", [] { return std::pair(std::make_unique<Buffer>(), std::make_unique<Binding>()); });
    api.op("bind", [](Binding* binding, const Buffer& buffer) { binding->is_alive = buffer.is_alive; }).keeps<1>();
    api.op("empty", [](std::unique_ptr<Binding>& binding) { binding.reset(); });
    api.op("sink", [](std::unique_ptr<Binding>) {});
    api.op("grow", [](MSTensor&& tensor, float by, Code) {
        require(reinterpret_cast<std::uintptr_t>(&tensor) % 64 == 0 && by < 0);
        return std::move(tensor);
    }, range(-3, -1), range(ok, refused));
    api.op("refuse", [](MSTensor) { return Status{std::string(100, 'x')}; }).may_fail();
    api.op("throw", [](MSTensor&&) { throw 7; }).may_fail();
}

std::uint64_t executors = 0;

const std::map<std::string, void (*)(Api&)> checks = {
    {"c_handles", c_handles},
    {"states", states},
    {"values", values},
    {"names", [](Api& api) { values(api), api.op("lose", [](MSTensor&, Buffer&, int, int) { lose(50); }, range(1, 2), range(3, 4)); }},
    {"gauge", [](Api& api) { api.gauge("executors", [] { return executors; }).op("build", [] { executors++; }); }},
    {"allowed", [](Api& api) { api.allow_frame("lose", "known", 50).op("run", [] { lose(50); }); }},
    {"over the cap", [](Api& api) { api.allow_frame("lose", "known", 49).op("run", [] { lose(50); }); }},
    {"exception", [](Api& api) { api.op("run", [] { throw std::runtime_error("no such device"); }); }},
    {"code", [](Api& api) { api.status(ok).op("run", [] { return refused; }); }},
    {"false", [](Api& api) { api.op("run", [] { return false; }); }},
    {"destructor", [](Api& api) {
        api.handle("env", [](Env&) { throw std::runtime_error("still in use"); });
        api.op("env", [] { return Env{}; });
    }},
    {"number", [](Api& api) { api.op("run", [] { return 0; }); }},
    {"pointer", [](Api& api) { api.op("env_new", env_new); }},
    {"unmade", [](Api& api) { api.op("run", [](const Env&) {}); }},
    {"narrow", [](Api& api) { api.op("run", [](unsigned char) {}, range(0, 256)); }},
    {"pointee", [](Api& api) {
        api.op("env", [] { return std::make_unique<Env>(); });
        api.op("run", [](Env&&) {});
    }},
};

} // namespace

int main(int, char** words) {
    const std::string name = words[1];
    Api api;
    api.seed(1).cases(32).save(false);
    if (name == "budget") {
        api.op("env", [] { return Env{}; }).allocates_nothing();
        api.op("tensor", [] { return MSTensor{}; }).max_bytes(std::stoul(words[2]));
    } else {
        checks.at(name)(api);
    }
    const leakproof::Report report = name == "budget" ? api.profile() : api.check();
    std::cout << report.json() << '\n' << report << '\n';
    return static_cast<int>(report.outcome());
}
