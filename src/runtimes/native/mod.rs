//! What the runtimes that are opened at run time have in common, so that each needs little but its
//! binding.
//!
//! A binding is a few modules, which the macros here call by these names:
//!
//! | Type | Functions |
//! |---|---|
//! | `library::Options` | `default()`, `set(key, value)`, `in_c()` |
//! | `library::Library` | `open(path)`, the field `version`, `load(path, &options)`, `load_bytes(bytes, &options)`, `tensor(&host)` |
//! | a model | `inputs()`, `outputs()`, `open(&options)` |
//! | a session | `run(&[&tensor])` |
//! | a tensor | `to_host()`, `fill(&host)` |
//!
//! Its `runtime.h` makes the same calls in C, for repros. `c/binding.h` says what that must define.

pub(super) mod locate;
#[cfg(any(
    feature = "onnxruntime",
    feature = "litert",
    feature = "openvino",
    feature = "llama-cpp"
))]
pub(super) mod owned;
pub(super) mod repro;

/// Declares a runtime's public type. `Library`, `Options` and `WHEREABOUTS` must be in scope.
macro_rules! runtime_type {
    ($(#[$doc:meta])* $name:ident $({ $($field:ident: $type:ty),* })?) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default)]
        pub struct $name {
            library: $crate::runtimes::native::locate::Lazy<Library>,
            options: Options,
            /// The keys and values that made `options`, to make them again with one left out.
            given: Vec<(String, String)>,
            $($($field: $type,)*)?
        }

        impl $name {
            /// With the default settings.
            pub fn new() -> Self {
                Self::default()
            }

            /// The shared library, or the folder that holds it.
            #[must_use]
            pub fn library(self, path: impl Into<std::path::PathBuf>) -> Self {
                Self { library: $crate::runtimes::native::locate::Lazy::at(path.into()), ..self }
            }

            fn opened(&self) -> Result<&'static Library> {
                self.library.get(&WHEREABOUTS, Library::open)
            }

            fn set(mut self, key: &str, value: &str) -> Result<Self> {
                self.options.set(key, value)?;
                self.given.push((key.to_owned(), value.to_owned()));
                Ok(self)
            }
        }
    };
}

/// Implements the methods of `Runtime` that only call the binding. It may be given a function that
/// holds the options against the library.
#[allow(unused_macros)]
macro_rules! forward_to_binding {
    ($($vet:path)?) => {
        fn start(&self) -> Result<Option<String>> {
            $($vet(&self.options, self.opened()?)?;)?
            Ok(Some(format!("{} {}", WHEREABOUTS.name, self.opened()?.version)))
        }

        fn with_option(&self, key: &str, value: &str) -> Result<Self> {
            self.clone().set(key, value)
        }

        fn load(&self, path: &std::path::Path) -> Result<Self::Model> {
            self.opened()?.load(path, &self.options)
        }

        fn load_bytes(&self, bytes: &[u8]) -> Result<Self::Model> {
            self.opened()?.load_bytes(bytes, &self.options)
        }

        fn inputs(&self, model: &Self::Model) -> Result<Vec<$crate::models::TensorInfo>> {
            model.inputs()
        }

        fn outputs(&self, model: &Self::Model) -> Result<Vec<$crate::models::TensorInfo>> {
            model.outputs()
        }

        fn open(&self, model: &Self::Model) -> Result<Self::Session> {
            model.open(&self.options)
        }

        fn tensor(&self, host: &$crate::models::HostTensor) -> Result<Self::Tensor> {
            self.opened()?.tensor(host)
        }

        fn copy_to_host(&self, tensor: &Self::Tensor) -> Result<$crate::models::HostTensor> {
            tensor.to_host()
        }

        fn copy_from_host(
            &self,
            tensor: &mut Self::Tensor,
            host: &$crate::models::HostTensor,
        ) -> Result<()> {
            tensor.fill(host)
        }

        fn run(
            &self,
            session: &mut Self::Session,
            inputs: &[&Self::Tensor],
        ) -> Result<Vec<Self::Tensor>> {
            session.run(inputs)
        }
    };
}

/// The value of the option `extension`. A bare name would be looked for among the system's
/// libraries, and a repro is run in another folder.
#[cfg(any(feature = "onnxruntime", feature = "openvino"))]
pub(super) fn extension_path(path: &std::path::Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().replace('\0', "\\0")
}

#[allow(unused_imports)]
pub(super) use {forward_to_binding, runtime_type};
