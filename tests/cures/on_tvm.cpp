#include <tvm/ffi/container/shape.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>

#include "heap.h"

int main(int, char **arguments) {
    using namespace tvm::ffi;
    Module module = Module::LoadFromFile("./target/runtimes/tvm/mlp.so");
    Module vm = module->GetFunction("vm_load_executable").value()().cast<Module>();
    // CURE
    if (arguments[1] == std::string("uncured")) {
        vm->GetFunction("vm_initialization").value()(static_cast<int>(kDLCPU), 0, /* kPooled */ 2);
    }
    Function allocate = Function::GetGlobalRequired("runtime.TVMTensorAllocWithScope");
    long before = live_bytes();
    for (int rows = 1; rows <= 64; rows++) {
        Any x = allocate(Shape({rows, 16}), DLDataType{kDLFloat, 32, 1}, DLDevice{kDLCPU, 0}, nullptr);
        vm->GetFunction("main").value()(x);
    }
    printf("%ld\n", live_bytes() - before);
}
