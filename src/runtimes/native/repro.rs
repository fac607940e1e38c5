//! A trace as a Rust program that opens a native runtime through a copy of its binding.

use std::path::Path;

use askama::Template;

use super::locate::{Whereabouts, locate};
use crate::models::repro::writer::{Dialect, Program};
use crate::models::repro::{Project, Script};

pub(crate) struct Native<'a> {
    pub whereabouts: &'a Whereabouts,
    pub library: Option<&'a Path>,
    /// The binding's modules. One is `library`, with the type `Library`.
    pub binding: &'a [(&'a str, &'a str)],
    /// The type of its tensors.
    pub tensor: &'a str,
    /// The statements that set its `options`.
    pub setup: &'a [String],
    /// A variable, and the value that it must have before the library is loaded.
    pub environment: Option<(&'a str, &'a str)>,
    /// The operations that are not the same for every binding: a name and two arguments give a
    /// statement, which may use `library`, `options`, `path` and `bytes`.
    pub own_statement: fn(&str, &str, &str) -> Option<String>,
}

pub(crate) fn set_options(given: &[(String, String)]) -> Vec<String> {
    given.iter().map(|(key, value)| format!("options.set({key:?}, {value:?})?")).collect()
}

#[derive(Template)]
#[template(path = "native/templates/native.rs.in")]
struct Main<'a> {
    native: &'a Native<'a>,
    program: &'a Program<'a>,
    /// Where the runtime's library was found.
    library: &'a str,
}

impl Native<'_> {
    pub fn project(&self, script: &Script<'_>) -> Option<Project> {
        let Whereabouts { name, file, variable, .. } = self.whereabouts;
        let library = locate(self.whereabouts, self.library).ok()?;
        let live = include_str!("templates/live.rs.in");
        let program = Program::new(
            script,
            self,
            live,
            [self.binding, &[("owned", include_str!("owned.rs"))]].concat(),
        )?;
        let main = Main { native: self, program: &program, library: &library.to_string_lossy() };
        Some(Project {
            dependencies: vec![r#"libloading = "0.9""#.into()],
            files: program.files(&main),
            advice: Some(format!(
                "To use another copy of {name}, set `{variable}` to the path of its `{file}`."
            )),
        })
    }
}

impl Dialect for Native<'_> {
    fn statement(&self, name: &str, a: &str, b: &str) -> Option<String> {
        (self.own_statement)(name, a, b).or_else(|| {
            Some(match name {
                "load" => "library.load(path.as_ref(), &options)?".into(),
                "load_bytes" => "library.load_bytes(&bytes, &options)?".into(),
                "load_damaged" => format!(
                    "let mut damaged = bytes.clone();\ndamaged[{a}] = {b};\n\
                     let _ = library.load_bytes(&damaged, &options)"
                ),
                "load_cut_off" => format!("let _ = library.load_bytes(&bytes[..{a}], &options)"),
                "describe" => format!("let _ = ({a}.inputs()?, {a}.outputs()?)"),
                "open" => format!("{a}.open(&options)?"),
                "clone_inputs" => format!("each(&{a}, |x| library.tensor(&x.to_host()?))?"),
                "copy_to_host" | "read_outputs" => format!("each(&{a}, Tensor::to_host)?"),
                "copy_from_host" => {
                    format!("{a}.iter_mut().try_for_each(|x| x.fill(&x.to_host()?))?")
                }
                "copy_over" => {
                    format!(
                        "overwrite(library, &mut {a}, &{b}, |to, from| to.fill(&from.to_host()?))?"
                    )
                }
                "run" => format!("{a}.run(&refs(&{b}))?"),
                _ => return None,
            })
        })
    }

    fn failing_run(&self, session: &str, inputs: &str) -> String {
        format!("let _ = {session}.run(&refs(&{inputs}))")
    }

    fn tensor(&self, host: &str) -> String {
        format!("library.tensor(&{host}?)?")
    }

    fn shape_of(&self, tensor: &str) -> String {
        format!("{tensor}.to_host()?.shape()")
    }

    fn make_inputs(&self) -> [&'static str; 4] {
        ["library, ", "library: &'static Library, ", "Vec<Tensor>", "vec"]
    }
}
