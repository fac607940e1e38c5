#include <openvino/c/openvino.h>

#include "heap.h"

int main(void) {
    ov_core_t *core;
    OK(ov_core_create(&core));
    // CURE
    ov_compiled_model_t *compiled;
    ov_infer_request_t *request;
    OK(ov_core_compile_model_from_file(core, "models/mlp.onnx", "CPU", 0, &compiled));
    OK(ov_compiled_model_create_infer_request(compiled, &request));
    long before = live_bytes();
    for (int rows = 1; rows <= 64; rows++) {
        int64_t sizes[] = {rows, 16};
        ov_tensor_t *x;
        OK(ov_tensor_create(F32, (ov_shape_t){2, sizes}, &x));
        OK(ov_infer_request_set_input_tensor(request, x));
        OK(ov_infer_request_infer(request));
        ov_tensor_free(x);
    }
    printf("%ld\n", live_bytes() - before);
}
