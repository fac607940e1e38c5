//! The standard operations, on a runtime of a user's own.

use std::path::Path;

use leakproof::inference::{Dim, Element, HostTensor, Model, Result, Runtime, TensorInfo};

use crate::{lose, quick, stub};

/// It takes from 3 to 77 tokens, with a mask of zeros that is one longer.
struct Toy {
    leaks_on_a_wrong_type: bool,
}

impl Runtime for Toy {
    type Model = ();
    type Session = ();
    type Tensor = HostTensor;

    fn load(&self, path: &Path) -> Result<()> {
        self.load_bytes(&std::fs::read(path)?)
    }

    fn load_bytes(&self, bytes: &[u8]) -> Result<()> {
        Ok((bytes == b"toy").then_some(()).ok_or("not a toy")?)
    }

    fn inputs(&self, (): &()) -> Result<Vec<TensorInfo>> {
        let tokens = TensorInfo::new(
            "tokens",
            Element::String,
            vec![Dim::Unknown, Dim::Free("length".into())],
        );
        let mask = TensorInfo::new(
            "mask",
            Element::I64,
            vec![Dim::Unknown, Dim::Sum(1, vec![("length".into(), 1)])],
        );
        Ok(vec![tokens, mask])
    }

    fn outputs(&self, (): &()) -> Result<Vec<TensorInfo>> {
        Ok(Vec::new())
    }

    fn open(&self, (): &()) -> Result<()> {
        Ok(())
    }

    fn tensor(&self, host: &HostTensor) -> Result<HostTensor> {
        Ok(host.clone())
    }

    fn copy_to_host(&self, tensor: &HostTensor) -> Result<HostTensor> {
        Ok(tensor.clone())
    }

    fn copy_from_host(&self, tensor: &mut HostTensor, host: &HostTensor) -> Result<()> {
        assert_eq!(tensor.shape(), host.shape());
        tensor.clone_from(host);
        Ok(())
    }

    fn run(&self, (): &mut (), inputs: &[&HostTensor]) -> Result<Vec<HostTensor>> {
        let [tokens, mask] = inputs else { return Err("two inputs are needed".into()) };
        if mask.element() != Element::I64 {
            lose(if self.leaks_on_a_wrong_type { 64 } else { 0 });
            return Err("wrong type".into());
        }
        match (tokens.shape(), mask.shape()) {
            _ if mask.bytes().iter().any(|byte| *byte != 0) => Err("the mask is set".into()),
            (&[a @ 1..=2, length @ 3..=77], &[b, longer]) if (a, length + 1) == (b, longer) => {
                Ok(vec![(*mask).clone()])
            }
            _ => Err("wrong shape".into()),
        }
    }
}

fn toy(leaks_on_a_wrong_type: bool) -> Model<Toy> {
    Model::bytes(Toy { leaks_on_a_wrong_type }, "toy", *b"toy")
}

#[test]
fn ranges_are_found_by_trying_and_every_run_succeeds() {
    let report = quick().laps(64).run_model(toy(false));
    report.assert_clean();
    assert!(report.to_string().contains("dimensions: axis0=1..2, length=3..77"), "{report}");
    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    for operation in json["coverage"]["operations"].as_array().unwrap() {
        assert!(
            operation["may_fail"] == true || operation["calls"] == operation["successes"],
            "{report}"
        );
    }
}

#[test]
fn the_error_paths_are_searched() {
    let report = quick().laps(64).run_model(toy(true).dim("length", 3..=4));
    let [found] = report.findings() else { panic!("{report}") };
    assert_eq!(
        found.trace(),
        "model0 = load()\nsession0 = open(model0)\nrepeat {\n    run_wrong_type(session0)\n}\n"
    );
}

#[test]
fn a_range_that_the_model_refuses_is_an_error() {
    let report = quick().run_model(toy(false).dim("length", 3..=78));
    assert_eq!(
        report.error(),
        Some("it does not run with length=78, so lower that range: wrong shape")
    );
}

#[test]
fn a_model_that_never_runs_still_shows_what_its_failures_leak() {
    let inputs = vec![stub::input("x", Element::F32, &["n"])];
    let report = stub::check(stub::Stub(inputs, |_, _| {
        lose(40);
        Err("no kernel".into())
    }));
    let [found] = report.findings() else { panic!("{report}") };
    assert!(found.trace().contains("run_failing("), "{report}");
    assert!(report.to_string().contains("only its loading and its failures were searched, since"));
}
