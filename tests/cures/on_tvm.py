import numpy as np
import tvm
from heap import live_bytes

module = tvm.runtime.load_module("target/runtimes/tvm/mlp.so")
vm = tvm.relax.VirtualMachine(module, tvm.cpu())
# CURE
before = live_bytes()
for rows in range(1, 65):
    vm["main"](tvm.runtime.tensor(np.ones((rows, 16), "f4")))
print(live_bytes() - before)
