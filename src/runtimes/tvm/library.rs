//! TVM's runtime: modules, virtual machines and tensors.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_NOW};

use super::ffi::{ARRAY, Any, CPU, Ffi, Returned, TENSOR};
use crate::models::{Element, HostTensor, Result};

const NAIVE: i64 = 1;
const POOLED: i64 = 2;

/// The name of the allocator among the arguments of Python's `VirtualMachine`.
pub const ALLOCATOR: &str = "memory_cfg";

#[derive(Clone, Debug, Default)]
pub struct Options {
    is_naive: bool,
}

impl Options {
    /// The same settings, as statements for a repro.
    pub fn in_c(&self) -> Vec<String> {
        Vec::from_iter(self.is_naive.then(|| "allocator = NAIVE;".into()))
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.is_naive = match (key, value) {
            (ALLOCATOR, "naive" | "pooled") => value == "naive",
            (ALLOCATOR, _) => {
                return Err(format!("`{key}` is naive or pooled, not `{value}`").into());
            }
            _ => return Err(format!("TVM has no option `{key}`; it has {ALLOCATOR}").into()),
        };
        Ok(())
    }
}

/// Each element type with DLPack's code for it.
#[rustfmt::skip]
const ELEMENTS: [(Element, u8); 13] = [
    (Element::I8, 0), (Element::I16, 0), (Element::I32, 0), (Element::I64, 0),
    (Element::U8, 1), (Element::U16, 1), (Element::U32, 1), (Element::U64, 1),
    (Element::F16, 2), (Element::F32, 2), (Element::F64, 2), (Element::BF16, 4), (Element::Bool, 6),
];

/// The first fields of a `DLTensor`.
#[repr(C)]
struct Layout {
    data: *const u8,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const usize,
}

/// The global functions that are used here. The libraries are never closed.
#[derive(Debug)]
pub struct Library {
    pub ffi: &'static Ffi,
    load: Returned,
    get_function: Returned,
    shape: Returned,
    allocate: Returned,
    from_bytes: Returned,
    to_bytes: Returned,
    from_to: Returned,
    array_size: Returned,
    array_item: Returned,
}

#[derive(Debug)]
pub struct Module(Returned, &'static Library);

#[derive(Debug)]
pub struct Vm {
    main: Returned,
    module: Module,
}

#[derive(Debug)]
pub struct Tensor(Returned, &'static Library);

impl Library {
    /// `path` is that of `libtvm_runtime.so`.
    pub fn open(path: &Path) -> Result<&'static Self> {
        // The runtime does not know where a Python package keeps the library that it needs.
        let folder = path.parent().unwrap_or(path);
        let places = [".", "../../tvm_ffi/lib"].map(|at| folder.join(at).join("libtvm_ffi.so"));
        let paths = places.iter().map(AsRef::as_ref).find(|at: &&Path| at.exists());
        let mut last = None;
        for path in paths.into_iter().chain([path]) {
            // SAFETY: the library is the user's choice. A module needs its symbols to be global.
            last = Some(&*Box::leak(Box::new(unsafe {
                unix::Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL)
            }?)));
        }
        // SAFETY: only TVM has these symbols.
        let ffi = last.and_then(|library| unsafe { Ffi::new(library) }.ok()).ok_or_else(|| {
            format!("{} is not TVM's runtime, or is one from before tvm-ffi 0.1", path.display())
        })?;
        // From 0.27 on, what a module calls for sort, topk and random is in a library of its own.
        let extra = folder.join("libtvm_runtime_extra.so");
        if extra.exists() {
            // SAFETY: it is part of the same runtime, and registers its functions as it is loaded.
            std::mem::forget(unsafe { unix::Library::open(Some(&extra), RTLD_NOW | RTLD_GLOBAL) }?);
        }
        Ok(Box::leak(Box::new(Self {
            ffi,
            load: ffi.global("ffi.ModuleLoadFromFile")?,
            get_function: ffi.global("ffi.ModuleGetFunction")?,
            shape: ffi.global("ffi.Shape")?,
            allocate: ffi.global("runtime.TVMTensorAllocWithScope")?,
            from_bytes: ffi.global("runtime.TVMTensorCopyFromBytes")?,
            to_bytes: ffi.global("runtime.TVMTensorCopyToBytes")?,
            from_to: ffi.global("runtime.TVMTensorCopyFromTo")?,
            array_size: ffi.global("ffi.ArraySize")?,
            array_item: ffi.global("ffi.ArrayGetItem")?,
        })))
    }

    pub fn load(&'static self, path: &Path) -> Result<Module> {
        // A bare name would be looked for among the system's libraries.
        let path = CString::new(std::path::absolute(path)?.as_os_str().as_bytes())?;
        Ok(Module(self.load.call(&[Any::text(&path)])?, self))
    }

    pub fn tensor(&'static self, host: &HostTensor) -> Result<Tensor> {
        let found = ELEMENTS.iter().find(|(element, _)| *element == host.element());
        let (size, (_, code)) = host.element().size().zip(found).ok_or("TVM has no strings")?;
        let sizes: Vec<_> = host.shape().iter().map(|size| Any::int(*size as i64)).collect();
        let (shape, element) = (self.shape.call(&sizes)?, Any::data_type(*code, size as u8 * 8));
        let made = self.allocate.call(&[shape.any(), element, Any::cpu(), Any::default()])?;
        let mut tensor = Tensor(made, self);
        tensor.fill(host).map(|()| tensor)
    }

    /// The tensors in a result, which may be a tuple.
    fn collect(&'static self, value: Returned, tensors: &mut Vec<Tensor>) -> Result<()> {
        match value.any().kind {
            TENSOR => tensors.push(Tensor(value, self)),
            ARRAY => {
                for index in 0..self.array_size.call(&[value.any()])?.any().word as i64 {
                    self.collect(self.array_item.call(&[value.any(), Any::int(index)])?, tensors)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Module {
    pub fn function(&self, name: &CStr) -> Result<Returned> {
        let function = self.1.get_function.call(&[self.0.any(), Any::text(name), Any::int(1)])?;
        match function.is_none() {
            true => Err(format!("the module has no function {name:?}").into()),
            false => Ok(function),
        }
    }

    fn new_vm(&self) -> Result<Self> {
        let load = self.function(c"vm_load_executable").map_err(|_| "it is not a Relax module")?;
        Ok(Self(load.call(&[])?, self.1))
    }

    /// The names of the parameters of `main`. A module does not tell their types or shapes.
    pub fn parameters(&self) -> Result<Vec<String>> {
        let (vm, main) = (self.new_vm()?, Any::text(c"main"));
        let count = vm.function(c"get_function_arity")?.call(&[main])?.any().word as i64;
        let name = vm.function(c"get_function_param_name")?;
        (0..count)
            .map(|at| Ok(name.call(&[main, Any::int(at)])?.text().unwrap_or_default()))
            .collect()
    }

    pub fn open(&self, options: &Options) -> Result<Vm> {
        let (module, allocator) = (self.new_vm()?, if options.is_naive { NAIVE } else { POOLED });
        module.function(c"vm_initialization")?.call(&[CPU, 0, allocator].map(Any::int))?;
        Ok(Vm { main: module.function(c"main")?, module })
    }
}

impl Vm {
    pub fn run(&mut self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let (inputs, mut outputs): (Vec<_>, _) =
            (inputs.iter().map(|x| x.0.any()).collect(), Vec::new());
        self.module.1.collect(self.main.call(&inputs)?, &mut outputs).map(|()| outputs)
    }
}

impl Tensor {
    pub fn fill(&mut self, host: &HostTensor) -> Result<()> {
        let (data, len) =
            (Any::pointer(host.bytes().as_ptr()), Any::int(host.bytes().len() as i64));
        // SAFETY: the runtime reads `len` bytes, and refuses if the tensor has another number.
        unsafe { self.1.from_bytes.call_with_pointers(&[self.0.any(), data, len]) }.map(drop)
    }

    pub fn copy_from(&mut self, from: &Self) -> Result<()> {
        self.1.from_to.call(&[from.0.any(), self.0.any()]).map(drop)
    }

    pub fn to_host(&self) -> Result<HostTensor> {
        // SAFETY: a tensor's fields are a `DLTensor`, whose sizes are never negative.
        let (layout, shape) = unsafe {
            let layout = self.0.fields::<Layout>();
            (
                layout,
                (0..layout.rank as usize).map(|axis| *layout.shape.add(axis)).collect::<Vec<_>>(),
            )
        };
        let size = usize::from(layout.bits / 8) * usize::from(layout.lanes);
        let is_it = |(of, code): &&(Element, u8)| (*code, of.size()) == (layout.code, Some(size));
        let (element, _) =
            ELEMENTS.iter().find(is_it).ok_or("its element type is not supported")?;
        let mut bytes = vec![0u8; shape.iter().product::<usize>() * size];
        let (data, len) = (Any::pointer(bytes.as_mut_ptr()), Any::int(bytes.len() as i64));
        // SAFETY: the runtime writes `len` bytes.
        unsafe { self.1.to_bytes.call_with_pointers(&[self.0.any(), data, len]) }?;
        HostTensor::from_bytes(*element, &shape, bytes)
    }
}
