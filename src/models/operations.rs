//! The standard operations, declared for any runtime.

use std::hint::black_box;
use std::sync::Arc;

use proptest::prelude::{any, prop_oneof};

use super::expression::Expression;
use super::feed::{Feed, Input};
use super::partial::{self, PartialRun};
use super::source::Material;
use super::{Element, Handles, HostTensor, Inputs, Result, Runtime};
use crate::api::{Trailing, size_arg};
use crate::meter::as_harness;
use crate::{Api, arg};

/// Model files keep their structure at both ends, and weights between, where damage goes unseen.
const STRUCTURE_BYTES: usize = 1024;

/// How many different data `vary_inputs` has.
pub(crate) const SEEDS: usize = 1 << 20;

/// What the operations share.
pub(crate) struct Subject<R> {
    pub runtime: Arc<R>,
    pub material: Arc<Material>,
    pub feed: Feed,
}

pub(crate) fn declare<R: Runtime>(api: &mut Api, subject: &Arc<Subject<R>>) {
    let model = api.handle(if R::MODEL_IS_SESSION { "session" } else { "model" });
    let session = if R::MODEL_IS_SESSION { model.retyped() } else { api.handle("session") };
    let (inputs, outputs) = (api.handle("inputs"), api.handle("outputs"));
    let handles = Handles { model, session, inputs, outputs };
    subject.feed.most_models().into_iter().for_each(|most| api.at_most(model, most));
    let runtime = Arc::clone(&subject.runtime);
    // The probe has already reported an error in this.
    api.on_start(move || drop(runtime.start()));
    declare_models(api, &handles, subject);
    // Where a runtime has other ways to run, a trace is shrunk towards the standard one.
    declare_tensors(api, &handles, subject);
    subject.runtime.declare(api, &handles);
    if subject.material.bytes.is_some() {
        declare_bad_models(api, subject);
    }
    declare_bad_runs(api, &handles, subject);
}

fn declare_models<R: Runtime>(api: &mut Api, handles: &Handles<R>, subject: &Arc<Subject<R>>) {
    let s = Arc::clone(subject);
    api.try_create("load", handles.model, (), move |()| s.runtime.load(&s.material.path));
    if subject.material.bytes.is_some() {
        let s = Arc::clone(subject);
        let from_bytes = api
            .try_create("load_bytes", handles.model, (), move |()| s.runtime.load_bytes(s.bytes()));
        if !subject.feed.loads_from_bytes {
            from_bytes.may_fail();
        }
    }
    let s = Arc::clone(subject);
    api.try_call("describe", handles.model.read(), move |model| {
        black_box((s.runtime.inputs(model)?, s.runtime.outputs(model)?));
        Ok(())
    });
}

fn declare_tensors<R: Runtime>(api: &mut Api, handles: &Handles<R>, subject: &Arc<Subject<R>>) {
    let Handles { session, inputs, outputs, .. } = *handles;
    let sizes = subject.feed.dimensions.iter().map(|d| size_arg(&d.name, d.sizes));
    let s = Arc::clone(subject);
    api.try_create("make_inputs", inputs, Trailing(sizes.collect()), move |sizes| {
        Ok(Inputs { tensors: s.feed.tensors(&*s.runtime, &s.material.data, &sizes)?, sizes })
    });
    let s = Arc::clone(subject);
    api.try_create("clone_inputs", inputs, inputs.read(), move |from| {
        from.try_map(|tensor| s.runtime.clone_tensor(tensor))
    });
    let s = Arc::clone(subject);
    api.try_call("copy_from_host", inputs.write(), move |to| {
        let mut pairs = to.tensors.iter_mut().zip(s.feed.host_inputs(&s.material.data, &to.sizes)?);
        pairs.try_for_each(|(tensor, host)| s.runtime.copy_from_host(tensor, &host))
    });
    let s = Arc::clone(subject);
    api.try_call("copy_to_host", inputs.read(), move |from| s.read(&from.tensors));
    let s = Arc::clone(subject);
    api.try_call("copy_over", (inputs.write(), inputs.read()), move |(to, from)| {
        if to.sizes == from.sizes {
            return to
                .tensors
                .iter_mut()
                .zip(&from.tensors)
                .try_for_each(|(a, b)| s.runtime.copy(a, b));
        }
        // A runtime need not copy between shapes, so these tensors are replaced by copies.
        to.tensors = each(&from.tensors, |tensor| s.runtime.clone_tensor(tensor))?;
        to.sizes.clone_from(&from.sizes);
        Ok(())
    });
    if subject.feed.inputs.iter().any(|input| input.is_varied()) {
        let s = Arc::clone(subject);
        api.try_call("vary_inputs", (inputs.write(), arg("seed", 0..SEEDS)), move |(to, seed)| {
            let pairs = to.tensors.iter_mut().zip(&s.feed.inputs);
            for (tensor, input) in pairs.filter(|(_, input)| input.is_varied()) {
                *tensor = s.runtime.tensor(&as_harness(|| input.made_up(&to.sizes, seed))?)?;
            }
            Ok(())
        });
    }
    let s = Arc::clone(subject);
    api.try_create("run", outputs, (session.write(), inputs.read()), move |(session, inputs)| {
        s.runtime.run(session, &borrowed(&inputs.tensors))
    });
    for PartialRun { operation, is_absent, may_fail } in
        partial::runs(&subject.feed, &subject.material.data)
    {
        let s = Arc::clone(subject);
        let run = move |(session, inputs): (&mut R::Session, &Inputs<R::Tensor>)| {
            let absent = s.runtime.tensor(&as_harness(HostTensor::absent))?;
            let pairs = inputs.tensors.iter().zip(&is_absent);
            let some = pairs.map(|(tensor, is_absent)| if *is_absent { &absent } else { tensor });
            s.runtime.run(session, &as_harness(|| some.collect::<Vec<_>>())).map(drop)
        };
        let declared = api.try_call(&operation, (session.write(), inputs.read()), run);
        if may_fail {
            declared.may_fail();
        }
    }
    if let Some(cache) = subject.feed.cache.clone() {
        let s = Arc::clone(subject);
        api.try_create(
            "generate",
            outputs,
            (session.write(), inputs.read()),
            move |(session, inputs)| {
                let first = s.runtime.run(session, &borrowed(&inputs.tensors))?;
                cache.generate(
                    (&*s.runtime, session),
                    (&s.feed, &s.material.data),
                    &inputs.sizes,
                    first,
                )
            },
        );
    }
    let s = Arc::clone(subject);
    api.try_call("read_outputs", outputs.read(), move |outputs| s.read(outputs));
}

fn declare_bad_models<R: Runtime>(api: &mut Api, subject: &Arc<Subject<R>>) {
    let len = subject.bytes().len();
    let near_an_end =
        || prop_oneof![0..len.min(STRUCTURE_BYTES), len.saturating_sub(STRUCTURE_BYTES)..len];
    let s = Arc::clone(subject);
    api.try_call(
        "load_damaged",
        (arg("at", near_an_end()), arg("byte", any::<u8>())),
        move |(at, byte)| {
            let mut bytes = as_harness(|| s.bytes().to_vec());
            *bytes.get_mut(at).ok_or("the model is shorter than that")? = byte;
            s.runtime.load_bytes(&bytes).map(drop)
        },
    )
    .may_fail();
    let s = Arc::clone(subject);
    api.try_call("load_cut_off", arg("len", 0..len), move |len: usize| {
        s.runtime.load_bytes(&s.bytes()[..len.min(s.bytes().len())]).map(drop)
    })
    .may_fail();
}

fn declare_bad_runs<R: Runtime>(api: &mut Api, handles: &Handles<R>, subject: &Arc<Subject<R>>) {
    if subject.feed.failure.is_some() {
        let s = Arc::clone(subject);
        let handles = (handles.session.write(), handles.inputs.read());
        api.try_call("run_failing", handles, move |(session, inputs)| {
            s.runtime.run(session, &borrowed(&inputs.tensors)).map(drop)
        })
        .may_fail();
    }
    for mistake in Mistake::ALL.into_iter().filter(|_| !subject.feed.inputs.is_empty()) {
        let s = Arc::clone(subject);
        api.try_call(mistake.operation(), handles.session.write(), move |session| {
            let make = |input: &Input| input.made_up(&[], 0);
            let hosts = as_harness(|| each(&mistake.inputs(&s.feed), make))?;
            let tensors = each(&hosts, |host| s.runtime.tensor(host))?;
            s.runtime.run(session, &borrowed(&tensors)).map(drop)
        })
        .may_fail();
    }
}

// Host data and the lists around tensors are the harness's, so that a profile shows only what the
// runtime allocates.

pub(crate) fn borrowed<T>(tensors: &[T]) -> Vec<&T> {
    as_harness(|| tensors.iter().collect())
}

pub(crate) fn each<A, B>(items: &[A], make: impl Fn(&A) -> Result<B>) -> Result<Vec<B>> {
    let mut made = as_harness(|| Vec::with_capacity(items.len()));
    for item in items {
        made.push(make(item)?);
    }
    Ok(made)
}

impl<R: Runtime> Subject<R> {
    fn bytes(&self) -> &[u8] {
        self.material.bytes.as_deref().unwrap_or_default()
    }

    fn read(&self, tensors: &[R::Tensor]) -> Result<()> {
        tensors.iter().try_for_each(|tensor| {
            self.runtime.copy_to_host(tensor).map(|host| drop(black_box(host)))
        })
    }
}

/// A way to call `run` wrongly.
#[derive(Clone, Copy)]
pub(crate) enum Mistake {
    Shape,
    Type,
    Missing,
}

impl Mistake {
    pub const ALL: [Self; 3] = [Self::Shape, Self::Type, Self::Missing];

    pub fn operation(self) -> &'static str {
        match self {
            Self::Shape => "run_wrong_shape",
            Self::Type => "run_wrong_type",
            Self::Missing => "run_missing_input",
        }
    }

    /// The smallest inputs, with the last one spoilt, so that the runtime has accepted the others
    /// by the time that it refuses.
    pub fn inputs(self, feed: &Feed) -> Vec<Input> {
        let sizes = feed.smallest();
        let fixed = |input: &Input, shape: Vec<usize>| Input {
            axes: shape.into_iter().map(|size| Expression::Number(size as i64)).collect(),
            fill: input.fill_at(&sizes),
            argument: None,
            ..input.clone()
        };
        let Some((last, others)) = feed.inputs.split_last() else { return Vec::new() };
        let mut inputs: Vec<Input> = others.iter().map(|it| fixed(it, it.shape(&sizes))).collect();
        let (mut element, mut shape) = (last.element, last.shape(&sizes));
        match (self, last.axes.iter().rposition(|axis| axis.dimensions().is_empty())) {
            (Self::Missing, _) => return inputs,
            (Self::Shape, Some(fixed)) => shape[fixed] += 1,
            (Self::Shape, None) => shape.push(2),
            (Self::Type, _) if element == Element::F32 => element = Element::I32,
            (Self::Type, _) => element = Element::F32,
        }
        // A runtime would refuse to put such a tensor into a map, and never get to the run.
        inputs.push(Input { element, containers: Vec::new(), ..fixed(last, shape) });
        inputs
    }
}
