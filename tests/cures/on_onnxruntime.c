#include <onnxruntime_c_api.h>

#include "heap.h"

int main(void) {
    const OrtApi *api = OrtGetApiBase()->GetApi(15);
    OrtEnv *env;
    OrtSessionOptions *session_options;
    OrtRunOptions *run_options;
    OK(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "", &env));
    OK(api->CreateSessionOptions(&session_options));
    OK(api->CreateRunOptions(&run_options));
    // CURE
    OrtSession *session;
    OrtAllocator *allocator;
    OK(api->CreateSession(env, "models/mlp.onnx", session_options, &session));
    OK(api->GetAllocatorWithDefaultOptions(&allocator));
    long before = live_bytes();
    for (int lap = 1; lap <= 1000; lap++) {
        const int64_t shape[] = {lap == 2 ? 70000 : lap, 16};
        const char *input = "x", *output = "y";
        OrtValue *x, *y = NULL;
        OK(api->CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
        OK(api->Run(session, run_options, &input, (const OrtValue *const *)&x, 1, &output, 1, &y));
        api->ReleaseValue(x);
        api->ReleaseValue(y);
    }
    printf("%ld\n", live_bytes() - before);
}
