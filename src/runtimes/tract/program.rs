//! A trace as a Rust program that uses tract alone.

use askama::Template;

use super::Tract;
use super::VERSION;
use crate::models::repro::rust::{Dialect, Program};
use crate::models::repro::{Build, Project, Script};

#[derive(Template)]
#[template(path = "tract/templates/main.rs.in")]
struct Main<'a> {
    program: &'a Program<'a>,
}

pub(super) fn project(script: &Script<'_>) -> Option<Project> {
    let modules = vec![("axes", include_str!("axes.rs"))];
    let program = Program::new(script, &Tract, include_str!("templates/live.rs.in"), modules)?;
    Some(Project {
        build: Build::Cargo(format!("tract-onnx = \"={VERSION}\"")),
        files: program.files(&Main { program: &program }),
    })
}

impl Dialect for Tract {
    fn statement(&self, name: &str, a: &str, b: &str) -> Option<String> {
        let onnx = "tract_onnx::onnx()";
        Some(match name {
            "load" => format!("axes::named({onnx}.model_for_path(path)?)?"),
            "load_bytes" => format!("axes::named({onnx}.model_for_read(&mut &bytes[..])?)?"),
            "describe" => format!("let _ = ({a}.input_fact(0), {a}.output_fact(0))"),
            "clone_model" | "clone_optimised" | "clone_session" => format!("{a}.clone()"),
            "optimise" => format!("{a}.into_optimized()?"),
            "plan" => format!("{a}.clone().into_runnable()?"),
            "open" => format!("{a}.spawn()?"),
            "clone_inputs" => {
                format!("{a}.iter().map(|t| t.deep_clone().into()).collect::<TVec<TValue>>()")
            }
            "copy_to_host" | "read_outputs" => {
                format!("{a}.iter().for_each(|t| drop(t.as_bytes().to_vec()))")
            }
            "copy_from_host" => format!(
                "let copies: TVec<TValue> = {a}.iter().map(|t| t.deep_clone().into()).collect();\noverwrite(&mut {a}, &copies)?"
            ),
            "copy_over" => format!("overwrite(&mut {a}, &{b})?"),
            "run" | "run_plan" => format!("{a}.run({b}.clone())?"),
            "load_damaged" => format!(
                "let mut damaged = bytes.clone();\ndamaged[{a}] = {b};\n\
                 let _ = std::panic::catch_unwind(|| {onnx}.model_for_read(&mut &damaged[..]).map(drop))"
            ),
            "load_cut_off" => {
                format!(
                    "let _ = std::panic::catch_unwind(|| {onnx}.model_for_read(&mut &bytes[..{a}]).map(drop))"
                )
            }
            _ => return None,
        })
    }

    fn failing_run(&self, session: &str, inputs: &str) -> String {
        format!("run_and_reset(&mut {session}, {inputs}.clone())?")
    }

    fn tensor(&self, host: &str) -> String {
        format!("tensor({host})?")
    }

    fn shape_of(&self, tensor: &str) -> String {
        format!("{tensor}.shape()")
    }

    fn list(&self) -> (&'static str, &'static str) {
        ("TVec<TValue>", "tvec")
    }
}
