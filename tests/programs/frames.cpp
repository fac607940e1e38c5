// A camera, a queue and two threads that run a model. One frame in twenty loses its result.
// Usage: frames [fixed]

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

struct Frame {
    int number;
    std::vector<float> pixels;
};

struct Result {
    float scores[24];
};

static std::deque<std::unique_ptr<Frame>> queue;
static std::mutex mutex;
static std::condition_variable has_frame;

[[gnu::noinline]] static Result *detect(const Frame &frame) {
    std::vector<std::string> labels(frame.number % 50, std::string(40, 'x'));
    auto *result = new Result();  // detect
    result->scores[0] = frame.pixels[0] + labels.size();
    return result;
}

static void work(bool is_fixed) {
    for (;;) {
        std::unique_lock<std::mutex> lock(mutex);
        has_frame.wait(lock, [] { return !queue.empty(); });
        auto frame = std::move(queue.front());
        queue.pop_front();
        lock.unlock();
        Result *volatile result = detect(*frame);
        if (is_fixed || frame->number % 20 != 0) delete result;
    }
}

int main(int count, char **) {
    std::thread first(work, count > 1), second(work, count > 1);
    for (int number = 0;; number++) {
        auto frame = std::make_unique<Frame>(Frame{number, std::vector<float>(1000 + number % 7 * 9000)});
        {
            std::lock_guard<std::mutex> lock(mutex);
            queue.push_back(std::move(frame));
        }
        has_frame.notify_one();
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
}
