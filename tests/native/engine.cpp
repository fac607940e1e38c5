// A C++ library with threads of its own, for the tests to open with dlopen.

#include <atomic>
#include <cassert>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace engine {

struct alignas(64) Tile {
    char bytes[192];
};

void* volatile last;

void lose(void* block) {
    last = block;
    last = nullptr;
}

// One thread works on request, one keeps allocating, and one sleeps with every signal blocked.
class Pool {
  public:
    Pool() {
        threads_.emplace_back([this] { work(); });
        threads_.emplace_back([this] {
            while (!stopping_) {
                std::vector<std::string> churn(8, std::string(100, 'x'));
                std::this_thread::sleep_for(std::chrono::microseconds(200));
            }
        });
        threads_.emplace_back([this] {
            sigset_t all;
            sigfillset(&all);
            pthread_sigmask(SIG_BLOCK, &all, nullptr);
            std::unique_lock<std::mutex> lock(mutex_);
            stopped_.wait(lock, [this] { return stopping_.load(); });
        });
    }

    ~Pool() {
        {
            std::lock_guard<std::mutex> lock(mutex_);
            stopping_ = true;
        }
        changed_.notify_all();
        stopped_.notify_all();
        for (auto& thread : threads_) thread.join();
    }

    void run() {
        std::unique_lock<std::mutex> lock(mutex_);
        has_job_ = true;
        changed_.notify_all();
        changed_.wait(lock, [this] { return !has_job_; });
    }

    void work();

  private:
    std::mutex mutex_;
    std::condition_variable changed_, stopped_;
    std::atomic<bool> stopping_{false};
    bool has_job_ = false;
    std::vector<std::thread> threads_;
};

void Pool::work() {
    std::unique_lock<std::mutex> lock(mutex_);
    while (changed_.wait(lock, [this] { return has_job_ || stopping_; }), !stopping_) {
        lose(new float[75]);
        has_job_ = false;
        changed_.notify_all();
    }
}

void lose_one_of_each() {
    void* aligned = nullptr;
    if (posix_memalign(&aligned, 256, 11) == 0) lose(aligned);
    lose(strdup("twelve bytes"));
    lose(new char[14]);
    lose(aligned_alloc(16, 16));
    lose(realloc(calloc(1, 1), 17));
    lose(new Tile);
}

void check_rank(size_t rank) { assert(rank <= 4 && "a tensor has at most four dimensions"); }

// Neither of these is exported, so a stripped library has no name for them.
static std::vector<void*> history;

__attribute__((noinline)) static void remember() { history.push_back(malloc(40)); }

}  // namespace engine

extern "C" {
void* engine_open() { return new engine::Pool; }
void engine_run(void* pool) { static_cast<engine::Pool*>(pool)->run(); }
void engine_close(void* pool) { delete static_cast<engine::Pool*>(pool); }
void engine_lose_one_of_each() { engine::lose_one_of_each(); }
void engine_reshape(void* rank) { engine::check_rank(reinterpret_cast<size_t>(rank)); }
void engine_remember() { engine::remember(); }
void engine_free(void* block) { free(block); }
}
