//! LiteRT, opened at run time.
//!
//! `api`, `library`, `buffer`, `model` and `compiled` are the [binding](super::native).

#![allow(unsafe_code)]

mod api;
mod buffer;
mod compiled;
mod library;
mod model;

use std::sync::Arc;

use super::native::locate::Whereabouts;
use super::native::owned;
use super::native::repro::Native;
use super::native::{forward_to_binding, runtime_type};
use crate::Api;
use crate::models::repro::{Project, Script};
use crate::models::{Format, Handles, MemorySetting, Result, Runtime};
use buffer::Buffer;
use compiled::Compiled;
use library::{Library, Options};
use model::Model;

const WHEREABOUTS: Whereabouts = Whereabouts {
    name: "LiteRT",
    file: "libLiteRt.so",
    variable: "LITERT_LIBRARY_PATH",
    package: ("ai_edge_litert", ""),
    install: "pip install ai-edge-litert==2.4.1",
    upgrade: None,
};

/// No file can be at this path.
const MISSING: &str = "/dev/null/missing.tflite";

/// C that adds a line to the options of the CPU.
macro_rules! with_cpu_option {
    ($line:literal) => {
        concat!(
            r#"/* LiteRT reads only the first "cpu_options" block. If you have one, move its text here. */
const char *yours = "";
char *text; asprintf(&text, "%s\n"#,
            $line,
            r#"\n", yours);
LiteRtOpaqueOptions cpu; LiteRtCreateOpaqueOptions("cpu_options", text, free, &cpu);
LiteRtAddOpaqueOptions(options, cpu);"#
        )
    };
}

const MEMORY_SETTINGS: &[MemorySetting] = &[
    MemorySetting {
        // The transient indirection buffer is 32. The flags replace the defaults, so 1 and 2 keep
        // XNNPACK's quantised kernels on.
        option: ("xnnpack_flags", "35"),
        purpose: "rebuild XNNPACK's indirection buffers for each run",
        python: "options.cpu_options.xnnpack_flags = 35",
        c: with_cpu_option!("flags = 35"),
    },
    MemorySetting {
        option: ("kernel_mode", "builtin"),
        purpose: "use the built-in kernels in place of XNNPACK",
        python: "options.cpu_options.kernel_mode = CpuKernelMode.BUILTIN",
        c: with_cpu_option!(r#"kernel_mode = \"builtin\""#),
    },
];

runtime_type! {
    /// [LiteRT](https://ai.google.dev/edge/litert) 2.4 on the CPU, for `.tflite` models. Needs the
    /// `litert` feature. A session is a compiled model, and a run is of each signature in turn.
    ///
    /// The library is opened at run time. It is looked for at [`library`](Self::library), then
    /// `LITERT_LIBRARY_PATH`, then in Python's `ai_edge_litert` package and among the system's
    /// libraries.
    LiteRt
}

impl Runtime for LiteRt {
    type Model = Model;
    type Session = Compiled;
    type Tensor = Buffer;

    const FORMAT: Format = Format::TfLite;

    forward_to_binding!();

    fn memory_settings(&self) -> &'static [MemorySetting] {
        MEMORY_SETTINGS
    }

    fn declare(self: &Arc<Self>, api: &mut Api, handles: &Handles<Self>) {
        let Handles { model, session, inputs, outputs, .. } = *handles;
        let environment = api.handle("environment");
        api.crosses_threads(session);

        let runtime = Arc::clone(self);
        api.try_create("open", session, model.parent(), move |model| runtime.open(model));
        let runtime = Arc::clone(self);
        api.try_create("new_environment", environment, (), move |()| {
            runtime.opened()?.new_environment()
        });
        let runtime = Arc::clone(self);
        api.try_call("load_missing", (), move |()| runtime.load(MISSING.as_ref()).map(drop))
            .may_fail();
        api.try_call("read_requirements", session.write(), Compiled::read_requirements);
        let runtime = Arc::clone(self);
        api.try_create("borrow_inputs", inputs, inputs.read(), move |from| {
            from.try_map(|tensor| runtime.opened()?.borrowed_tensor(&tensor.to_host()?))
        });
        api.try_create("duplicate_inputs", inputs, inputs.read(), |from| {
            from.try_map(Buffer::duplicate)
        });
        api.try_create(
            "run_into",
            outputs,
            (session.write(), inputs.read()),
            |(session, inputs)| session.run_into(&inputs.borrowed()),
        );
    }

    fn project(&self, script: &Script<'_>) -> Option<Project> {
        let native = Native {
            whereabouts: &WHEREABOUTS,
            library: self.library.path.as_deref(),
            binding: &[("runtime.h", include_str!("runtime.h"))],
            settings: self.options.in_c(),
        };
        native.project(script)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    /// Prints the block that LiteRT would read, after the lines of a cure.
    const PROGRAM: &str = r#"#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
typedef void *LiteRtOpaqueOptions;
int LiteRtCreateOptions(void **), LiteRtAddOpaqueOptions(void *, void *);
int LiteRtCreateOpaqueOptions(const char *, void *, void (*)(void *), void **);
int LiteRtGetOpaqueOptions(void *, void **), LiteRtFindOpaqueOptionsData(void *, const char *, void **);
int main(void) {
    void *options, *blocks, *first;
    LiteRtCreateOptions(&options);
    CURE
    LiteRtGetOpaqueOptions(options, &blocks);
    return LiteRtFindOpaqueOptionsData(blocks, "cpu_options", &first) || fputs(first, stdout) < 0;
}
"#;

    #[test]
    #[ignore = "needs LiteRT"]
    fn a_cure_in_c_adds_to_the_one_block_that_is_read() {
        let (library, folder) =
            (std::env::var("LITERT_LIBRARY_PATH").unwrap(), tempfile::tempdir().unwrap());
        let [source, program] = ["cure.c", "cure"].map(|name| folder.path().join(name));
        for (cure, line) in
            super::MEMORY_SETTINGS.iter().zip(["flags = 35", r#"kernel_mode = "builtin""#])
        {
            let pasted = cure.c.replace(r#"yours = """#, r#"yours = "num_threads = 4""#);
            std::fs::write(&source, PROGRAM.replace("CURE", &pasted)).unwrap();
            let mut cc = Command::new("cc");
            cc.args(["-Wall", "-Wextra", "-Werror"]).arg(&source).arg("-o").arg(&program);
            assert!(cc.args(["-L", &library, "-lLiteRt"]).status().unwrap().success());
            let output = Command::new(&program).env("LD_LIBRARY_PATH", &library).output().unwrap();
            assert_eq!(
                String::from_utf8(output.stdout).unwrap(),
                format!("num_threads = 4\n{line}\n")
            );
        }
    }
}
