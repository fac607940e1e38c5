// A library that takes its memory from oneTBB, which opens its own allocator at run time.

#include <tbb/concurrent_vector.h>
#include <tbb/parallel_for.h>

#include <cstdlib>

void* volatile last;

extern "C" void tbb_sum(void* lost_bytes) {
    tbb::concurrent_vector<int> squares;
    tbb::parallel_for(0, 64, [&](int i) { squares.push_back(i * i); });
    if (lost_bytes != nullptr) {
        last = malloc(reinterpret_cast<size_t>(lost_bytes));
        last = nullptr;
    }
}
